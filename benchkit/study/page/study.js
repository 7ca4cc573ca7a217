const find = (selector) => document.querySelector(selector);
const [form, dialog, view, canvas, status] = ["form", "dialog", ".view", "canvas", "[role=status]"].map(find);
const pictures = [...form.querySelectorAll("img")]; // The original, and then each result.
const choices = [null, ...form.elements.place];
const GAP = 12, CAPTION = 44, LEAST_WIDTH = 170;
let enlarged = 0;

// As large as lets all be seen at once, since a picture below the fold would get fewer votes.
function fit() {
  const aspect = pictures[0].naturalWidth / pictures[0].naturalHeight;
  const height = document.documentElement.clientHeight - find("header").offsetHeight - find("footer").offsetHeight;
  const widths = pictures.map((_, index) => {
    const columns = index + 1, rows = Math.ceil(pictures.length / columns);
    return Math.min((form.clientWidth - GAP) / columns - GAP, (height / rows - CAPTION) * aspect);
  });
  form.style.setProperty("--width", `${Math.floor(Math.max(LEAST_WIDTH, ...widths))}px`);
}

// Each picture takes the place of the last, at the same zoom, so that differences stand out.
function enlarge(place) {
  const picture = pictures[(enlarged = (place + pictures.length) % pictures.length)];
  Object.assign(canvas, { width: picture.naturalWidth, height: picture.naturalHeight, ariaLabel: picture.alt });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  find("output").value = picture.alt;
  find("#choose").disabled = !enlarged;
  if (!dialog.open) dialog.showModal();
}

function choose(place) {
  dialog.close();
  choices[place].checked = true;
  choices[place].focus();
}

function zoom() {
  find("#zoom").ariaPressed = view.classList.toggle("zoomed");
  view.scrollTo((view.scrollWidth - view.clientWidth) / 2, (view.scrollHeight - view.clientHeight) / 2);
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase(), step = { arrowleft: -1, arrowright: 1 }[key];
  const place = /^\d$/.test(key) && pictures[key] ? Number(key) : null, chosen = Number(form.elements.place.value);
  if (dialog.open) {
    if (step || place !== null) enlarge(place ?? enlarged + step);
    else if (key === "enter" && enlarged && !event.target.matches("#zoom, #close")) choose(enlarged);
    else if (key === "z") zoom();
    else return;
  } else if (place) choose(place);
  else if (step) choose(chosen ? ((chosen + step + choices.length - 2) % (choices.length - 1)) + 1 : 1);
  else if (key === "e") enlarge(chosen);
  else if (key !== "enter") return;
  else if (!event.repeat) find("#vote").click(); // Wherever the focus is. A key that is held down casts no vote.
  event.preventDefault();
}

form.onsubmit = async (event) => {
  event.preventDefault();
  find("#vote").disabled = true;
  const answer = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => null);
  if (answer?.ok || answer?.status === 409) return location.reload(); // The latter was voted on in another tab.
  status.textContent = answer ? await answer.text() : "The server did not answer. Please vote again in a moment.";
  find("#vote").disabled = false;
};

// All appear together, so that none is seen first or missed.
Promise.all(pictures.map((picture) => picture.decode())).then(
  () => {
    status.textContent = "";
    fit();
    form.classList.add("loaded");
    find("#vote").disabled = false;
    addEventListener("resize", fit);
    addEventListener("keydown", press);
  },
  () => (status.textContent = "The pictures did not load. Allow cookies for this page, and reload it."),
);
pictures.forEach((picture, place) => (picture.parentElement.onclick = () => enlarge(place)));
find("#previous").onclick = () => enlarge(enlarged - 1);
find("#next").onclick = () => enlarge(enlarged + 1);
find("#zoom").onclick = zoom;
find("#choose").onclick = () => choose(enlarged);
find("#close").onclick = () => dialog.close();
dialog.onclose = () => form.querySelector(".picture:focus")?.blur(); // Its ring would single out one result.
