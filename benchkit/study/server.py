"""Serving a study. No label, run or photo's name reaches the browser, nor anything that follows from a row."""

import logging
import secrets
import socket
from collections.abc import Callable
from itertools import product
from pathlib import Path

import waitress
from flask import Flask, Response, abort, make_response, render_template, request
from werkzeug.exceptions import HTTPException

from benchkit.errors import BenchkitError, describe
from benchkit.progress import note
from benchkit.study.design import Study, open_study, read_picture
from benchkit.study.votes import Screen, Votes

COOKIE, COOKIE_SECONDS = "participant", 365 * 24 * 3600
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; connect-src 'self'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def make_app(folder: Path, study: Study) -> Flask:
    app, votes = Flask(__name__, static_folder=None, template_folder="page"), Votes(folder)
    app.config["MAX_CONTENT_LENGTH"] = 1024
    link = f"/{study.secret}/"

    def shown(screen: str) -> Screen:
        found = votes.shown(screen, request.cookies.get(COOKIE, ""))
        return found or abort(404, "This photo was not shown to you. Allow cookies for this page, and reload it.")

    @app.before_request
    def check_link() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), study.secret.encode()):
            abort(404, "There is no study at this link. Check that you have all of it.")

    @app.get(link)
    def page() -> Response:
        screen, done = votes.current(request.cookies.get(COOKIE, ""), len(study.photos), len(study.rows))
        facts = {"screen": screen.id, "results": len(study.rows), "done": done, "photos": len(study.photos)}
        response = make_response(render_template("study.html", **facts))
        response.set_cookie(COOKIE, screen.participant, COOKIE_SECONDS, path=link, httponly=True, samesite="Lax")
        return response

    @app.get(f"{link}<screen>/<int:place>")
    def picture(screen: str, place: int) -> Response:
        found = shown(screen)
        if place > len(found.rows):
            abort(404)
        content = read_picture(folder, study, found.photo, place and found.rows[place - 1] + 1)
        return Response(content, mimetype="image/png")

    @app.post(f"{link}<screen>")
    def vote(screen: str) -> Response:
        found, place = shown(screen), request.form.get("place", 0, type=int)
        if not 1 <= place <= len(found.rows):
            abort(400, "Choose one of the results.")
        return Response(status=204) if votes.cast(found, place) else abort(409, "You have already voted on this photo.")

    @app.delete(link)
    def hand_over() -> Response:
        (response := Response(status=204)).delete_cookie(COOKIE, path=link)
        return response

    @app.errorhandler(Exception)
    def refuse(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        note(describe(error))  # It may name a file, which would tell a row.
        return Response("The study has a fault. Please tell whoever runs it.", 500, mimetype="text/plain")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app


def serve(folder: Path, host: str, port: int, announce: Callable[[str], object]) -> None:
    """Until it is interrupted. `announce` gets the link, once that works."""
    study = open_study(folder)
    for photo, picture in product(range(len(study.photos)), range(len(study.rows) + 1)):
        read_picture(folder, study, photo, picture)  # So that no participant is the first to find it damaged.
    Votes(folder).all()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BenchkitError(
            f"cannot listen at {host}:{port} ({error.strerror}); give another --host or --port"
        ) from None
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    announce(f"http://{name}:{listener.getsockname()[1]}/{study.secret}/")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A screen's pictures always queue.
    waitress.serve(make_app(folder, study), sockets=[listener], threads=8, connection_limit=500, ident="", _quiet=True)
