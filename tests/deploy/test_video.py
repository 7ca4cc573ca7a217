import struct
import sys
from pathlib import Path

import av
import pytest
import torch
from PIL import ExifTags, Image

import benchkit
from benchkit.deploy.video import editing
from benchkit.imaging.files import read_image
from benchkit.models.architectures.hdrnet import HDRNet
from tests.deploy.clips import ffmpeg, make, needs_ffmpeg, pan, probe, shown
from tests.models.perturbed import with_own_weights
from tests.pictures import sample_photo, write_png

pytestmark = needs_ffmpeg
SAME = "enhance --out out --method identity"
SOUND = "-f lavfi -i sine=440:d=0.4"
KEPT = ("width", "height", "pix_fmt", "codec_name", "sample_aspect_ratio", "field_order")


def tagged(matrix, levels="tv", primaries="bt709"):
    tags = f"-colorspace {matrix} -color_range {levels} -color_primaries {primaries} -color_trc bt709"
    return f"-vf scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={levels} {tags}"


def written():
    return sorted(path.name for path in Path("out").rglob("*") if path.name != ".benchkit-wrote")


def timing(path):
    """When each frame of picture and of sound is played."""
    frames = probe(path, "frame=pts_time,media_type")["frames"]
    return sorted((each["media_type"], round(float(each["pts_time"]), 3)) for each in frames if "pts_time" in each)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("601.mp4", f"{tagged('smpte170m', primaries='smpte170m')} -pix_fmt yuv420p"),
        ("709.mp4", f"{tagged('bt709')} -pix_fmt yuv420p"),
        ("full.mov", f"{tagged('bt709', 'pc')} -pix_fmt yuvj420p"),
        ("ten.mkv", f"{tagged('bt709')} -pix_fmt yuv422p10le"),
        ("wide.mp4", f"{tagged('bt2020nc', primaries='bt2020')} -pix_fmt yuv420p10le -c:v libx265"),
        ("prores.mov", f"{tagged('bt709')} -c:v prores_ks -profile:v 3 -pix_fmt yuv422p10le"),
        ("vp9.webm", f"{tagged('bt709', 'pc')} -pix_fmt yuv420p"),
        ("fields.ts", "-vf setfield=tff,setsar=4/3 -flags +ildct -c:v libx264 -pix_fmt yuv420p"),
        ("grey.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("alpha.mov", "-c:v png -pix_fmt rgba"),
    ],
)
def test_identity_keeps_colours_tags_and_timing(cli, name, options):
    cli(f"{SAME} --quality {95 if 'ffv1' in options or '-c:v p' in options else 100}", make(name, options))
    [before], [after] = (probe(path)["streams"] for path in (name, f"out/{name}"))
    keys = [key for key in before if key in KEPT or key.startswith("color_")]
    assert {key: after.get(key) for key in keys} == {key: before[key] for key in keys}
    error = shown(f"out/{name}") - shown(name)
    assert error.mean((0, 2, 3)).abs().max() < 0.5 and error.abs().mean() < 2.5
    assert timing(f"out/{name}") == timing(name)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (f"{tagged('bt709')} -pix_fmt yuv444p", (64, 96)),
        (f"{tagged('bt470bg', 'pc')} -pix_fmt yuv444p10le", (64, 96)),
        ("-pix_fmt gbrp12le", (64, 96)),
        ("-pix_fmt yuv444p", (64, 96)),
        ("-vf scale=out_color_matrix=bt709 -pix_fmt yuv444p", (16, 1280)),  # Untagged, and wide enough to be HD.
    ],
)
def test_the_model_sees_what_a_player_shows(cli, options, size):
    frame = sample_photo()[:, 150:, 250:].repeat(1, 1, 4)[None, :, : size[0], : size[1]]
    make("a.mkv", f"{options} -c:v ffv1", frames=frame)
    write_png(Path("a.png"), frame[0])
    model = benchkit.load("lut3d", **(settings := {"adaptive": False, "luts": 1}))
    model.luts.data = model.luts.data.flip(1) ** 0.8  # Swapped channels show up a wrong matrix.
    benchkit.save(model, "own.safetensors", "lut3d", **settings)
    cli("enhance a.mkv a.png --out out --strength 0.8 --input-exposure -0.5 --method lut3d --weights own.safetensors")
    assert (shown("out/a.mkv", size)[0] - read_image(Path("out/a.png"))).abs().mean() < 1
    assert {"color_space", "color_range", "color_primaries", "color_transfer"} <= {*probe("out/a.mkv")["streams"][0]}


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_subtitles_chapters_and_uneven_times_stay(cli, name):
    Path("a.srt").write_text("1\n00:00:00,100 --> 00:00:00,300\nHello\n")
    Path("a.txt").write_text(";FFMETADATA1\ntitle=Ours\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=3\ntitle=One\n")
    tracks = "-map 0 -map 1 -map 2 -map 3 -map_metadata 4 -c:a:0 aac -c:a:1 ac3 -metadata:s:a:1 language=fra"
    uneven = "-vf setpts=12+N*N -fps_mode passthrough -pix_fmt yuv420p" + " -c:s mov_text" * (name == "a.mp4")
    cli(SAME, make(name, f"{tracks} {uneven}", inputs=f"{SOUND} {SOUND} -i a.srt -i a.txt"))

    def contents(path):
        found = probe(path)
        tracks = [
            (each.get("codec_name"), each["disposition"], each["tags"].get("language")) for each in found["streams"]
        ]
        chapters = [(round(float(each["end_time"]), 3), each["tags"]) for each in found["chapters"]]
        others = [ffmpeg(f"-i {path} -map {each} -") for each in ("a:0 -f s16le", "a:1 -f s16le", "s -f srt")]
        return tracks, found["format"]["tags"]["title"], chapters, others

    assert timing(f"out/{name}") == timing(name) and contents(f"out/{name}") == contents(name)
    before, after = (float(probe(path)["format"]["duration"]) for path in (name, f"out/{name}"))
    assert after == pytest.approx(before, abs=0.002)


def test_a_clip_that_was_trimmed_without_recoding_stays_trimmed(cli):
    ffmpeg(f"-ss 0.15 -i {make('whole.mp4', inputs=SOUND)} -c copy a.mp4")
    cli(SAME, "a.mp4")
    assert timing("out/a.mp4") == timing("a.mp4") and len(shown("out/a.mp4")) == 4


@pytest.mark.parametrize("corner", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, 1), (0, 1, 1, 0)])
def test_the_model_sees_a_turned_or_mirrored_clip_upright(cli, monkeypatch, corner):
    def matrix(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    head, _, tail = Path(make("a.mp4", "-pix_fmt yuv444p")).read_bytes().rpartition(matrix(1, 0, 0, 1))
    Path("a.mp4").write_bytes(head + matrix(*corner) + tail)
    seen, look, size = [], HDRNet.look, (96, 64) if corner[1] else (64, 96)
    monkeypatch.setattr(HDRNet, "look", lambda self, image: seen.append(image) or look(self, image))
    cli(f"enhance a.mp4 --out out --quality 100 --strength 0 {with_own_weights('hdrnet')}")
    assert (torch.cat(seen[-8:]) - shown("a.mp4", size)).abs().mean() < 1
    assert (shown("out/a.mp4", size) - shown("a.mp4", size)).abs().mean() < 3


@pytest.mark.parametrize(
    ("name", "options", "size", "result"),
    [
        ("a.mov", "-c:v mpeg4", (63, 95), "a.mov"),
        ("a.mov", "-c:v qtrle", (63, 95), "a.mov"),
        ("a.avi", "-c:v libx264 -pix_fmt yuv420p", (64, 96), "a.mkv"),
        ("a.AVI", "-c:v mjpeg -pix_fmt yuvj422p", (64, 96), "a.mkv"),
        ("a.mpg", "-r 25", (64, 96), "a.mkv"),
    ],
)
def test_other_codecs_and_odd_sizes_keep_every_frame(cli, name, options, size, result):
    outcome = cli.attempt(SAME, make(name, options, size, SOUND))
    assert outcome.status == 0 and "frame by frame" in outcome.err, outcome.err
    assert (shown(f"out/{result}", size) - shown(name, size)).abs().mean() < 4
    times = torch.tensor([time for kind, time in timing(f"out/{result}") if kind == "video"])
    assert len(probe(f"out/{result}")["streams"]) == 2 and times.diff().min() > 0.039


def test_strip_leaves_out_the_place_and_the_owner(cli):
    Path("a.srt").write_text("1\n00:00:00,000 --> 00:00:00,300\nGPS(48.8577)\n")
    tags = "-metadata com.apple.quicktime.location.ISO6709=+48.8577+002.2950/ -metadata:s:v handler_name=Ada"
    options = f"{tags} -metadata artist=Ada -movflags use_metadata_tags -c:s mov_text -pix_fmt yuv420p"
    make("a.mov", options, inputs=f"{SOUND} -i a.srt")
    for flag, count in (("", 2), ("--strip --overwrite", 0)):
        cli(f"{SAME} a.mov {flag}")
        assert [Path("out/a.mov").read_bytes().count(each) for each in (b"48.8577", b"Ada")] == [count, count]
    assert [each["codec_type"] for each in probe("out/a.mov")["streams"]] == ["video", "audio"]


def test_strip_leaves_out_what_the_frames_carry(cli):
    (exif := Image.Exif())[ExifTags.Base.Artist] = "Ada Lovelace"
    Image.new("RGB", (32, 32), "teal").save("a.png", exif=exif)
    ffmpeg("-i a.png -c copy a.mov")
    cli(f"{SAME} a.mov --strip")
    assert b"Lovelace" in Path("a.mov").read_bytes() and b"Lovelace" not in Path("out/a.mov").read_bytes()


def test_strip_changes_no_sample_time_or_colour_tag(cli):
    make("a.mkv", f"{tagged('bt709', 'pc')} -pix_fmt yuv420p10le -c:v ffv1")
    cli(f"{SAME} a.mkv --strip")
    cli("enhance a.mkv --out whole --method identity")
    assert shown("out/a.mkv").equal(shown("whole/a.mkv")) and timing("out/a.mkv") == timing("a.mkv")


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("a.webm", "-deadline realtime -pix_fmt yuv420p", (64, 96)),
        ("a.mkv", "-c:v ffv1 -pix_fmt yuv420p", (16, 600)),
        ("a.mkv", "-c:v prores_ks -pix_fmt yuv422p10le", (64, 96)),
        ("a.mkv", "-c:v libsvtav1 -pix_fmt yuv420p", (64, 96)),
    ],
)
def test_matroska_states_the_pixel_aspect_that_a_codec_cannot(cli, name, options, size):
    cli(SAME, make(name, f"-s {size[1]}x{size[0]} -vf setsar=4/3 -aspect {size[1] * 4}:{size[0] * 3} {options}"))
    [before], [after] = (probe(path)["streams"] for path in (name, f"out/{name}"))
    assert (after["sample_aspect_ratio"], after["codec_name"]) == ("4:3", before["codec_name"])
    assert "stereo" not in str(after).lower() and (shown(f"out/{name}", size) - shown(name, size)).abs().mean() < 4


def test_tracks_of_unknown_formats_are_left_out_and_named(cli):
    """As an iPhone's timed metadata and spatial sound."""
    Path("a.srt").write_text("1\n00:00:00,000 --> 00:00:00,100\nA\n")
    tracks = "-map 0 -map 1 -map 1 -map 2 -c:a:1 pcm_s16be -c:s mov_text -tag:s tx3g -pix_fmt yuv420p"
    path = Path(make("a.mov", tracks, inputs=f"{SOUND} -i a.srt"))
    path.write_bytes(path.read_bytes().replace(b"tx3g", b"mebx").replace(b"sbtl", b"meta").replace(b"twos", b"apac"))
    outcome = cli.attempt(SAME, path)
    assert outcome.status == 0 and outcome.err.count("does not know its format") == 2, outcome.err
    assert [each["codec_name"] for each in probe("out/a.mov")["streams"]] == ["h264", "aac"]


def test_a_3gp_keeps_its_amr_sound(cli):
    Path("a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 16)
    cli(SAME, make("a.3gp", "-c:a copy -c:v mpeg4", inputs="-i a.amr"))
    assert [each["codec_name"] for each in probe("out/a.3gp")["streams"]] == ["mpeg4", "amr_nb"]


def test_a_tape_keeps_its_field_order_and_a_disc_its_duration(cli):
    make("tape.avi", "-s 720x576 -r 25 -frames:v 2 -vf setfield=bff -pix_fmt yuv420p -c:v dvvideo")
    cli(SAME, "tape.avi", make("disc.vob", "-r 25 -output_ts_offset 600"))
    assert probe("out/tape.mkv")["streams"][0]["field_order"] == "bb"
    assert float(probe("out/disc.mkv")["format"]["duration"]) == pytest.approx(len(shown("disc.vob")) / 25)


def test_a_folder_of_photos_and_clips_is_done_once_and_replaces_nothing_foreign(cli):
    write_png(Path("in/a.png"), sample_photo()[:, :40, :40])
    make("in/a.mov")
    Path("in/code.ts").write_text("export {}")
    command = "enhance in --out out --method auto --compare --format jpg"
    outcome = cli.attempt(command)
    assert "1 photo and 1 clip" in outcome.out and "photos only" in outcome.err
    assert written() == ["a-compare-2.jpg", "a-compare.jpg", "a.jpg", "a.mov"]
    assert [each["already_done"] for each in cli.json(command)["clips"]] == [True]
    assert "a.mov is an earlier result" in cli.attempt(f"{command} --strength 0.5").err
    Path("out/a.mov").write_text("mine")
    assert "in the way" in cli.attempt(f"{command} --overwrite").err and Path("out/a.mov").read_text() == "mine"
    assert "--format is for photos" in cli.error(f"{SAME} in/a.mov --format png", status=2)


def refusal(cli, *arguments):
    outcome = cli.attempt(SAME, *arguments)
    assert outcome.status == 1 and not written(), outcome
    return outcome.err


def test_quality_is_honoured_or_refused(cli):
    assert "no --quality" in refusal(cli, make("a.mkv", "-c:v ffv1"), "--quality", 50)
    sizes = []
    for quality in (95, 50):
        cli(f"{SAME} --overwrite --quality {quality}", make("a.mp4"))
        sizes.append(Path("out/a.mp4").stat().st_size)
    assert sizes[1] < 0.7 * sizes[0]


@pytest.mark.parametrize(("name", "curve"), [("PQ", "smpte2084"), ("HLG", "arib-std-b67"), ("Dolby Vision", "bt709")])
def test_hdr_is_refused_by_name(cli, name, curve):
    path = Path(make("a.mp4", f"-pix_fmt yuv420p10le -c:v libx265 -color_trc {curve}"))
    if name == "Dolby Vision":
        path.write_bytes(path.read_bytes().replace(b"hev1", b"dvhe"))
    assert f"HDR video ({name})" in refusal(cli, path)


@pytest.mark.parametrize("name", ["a.mp4", "-movflags faststart a.mp4", "a.mkv", "a.avi", "a.ts", "a.flv"])
def test_a_truncated_clip_is_reported(cli, name):
    path = Path(make(name).split()[-1])
    data = path.read_bytes()
    for share in (0.6, 0.97):
        path.write_bytes(data[: int(share * len(data))])
        assert "is truncated or damaged" in refusal(cli, path)


def test_a_change_of_size_is_refused(cli):
    parts = [make(f"{side}.ts", "-c:v libx264 -pix_fmt yuv420p", (side, side)) for side in (64, 32)]
    Path("list").write_text("".join(f"file {each}\n" for each in parts))
    ffmpeg("-f concat -i list -c copy a.ts")
    assert "changes its size" in refusal(cli, "a.ts")


def test_an_interrupted_clip_leaves_nothing(cli, monkeypatch):
    call = editing.Editor.__call__

    def interrupted(self, frame, time):
        assert all(name.startswith(".") for name in written())  # As a killed process would leave it.
        if time > 0.2:
            raise KeyboardInterrupt
        return call(self, frame, time)

    monkeypatch.setattr(editing.Editor, "__call__", interrupted)
    assert cli.attempt(SAME, make("a.mp4")).status == 130 and not written()


@pytest.mark.parametrize(
    "text", ["ffconcat version 1.0\nfile other.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n"]
)
def test_a_playlist_never_reaches_ffmpeg(cli, monkeypatch, text):
    Path("a.mp4").write_text(text)
    monkeypatch.setattr(av, "open", lambda *_, **__: pytest.fail("opened"))
    assert "playlist" in refusal(cli, "a.mp4")


def test_without_the_extra_photos_are_done_and_the_message_says_how(cli, monkeypatch):
    write_png(Path("a.png"), pan(sample_photo(), 1, 1, 8, 8)[0])
    monkeypatch.setitem(sys.modules, "av", None)
    outcome = cli.attempt(SAME, make("a.mp4"), "a.png")
    assert (outcome.status, written()) == (1, ["a.png"]) and "pip install '.[video]'" in outcome.err
