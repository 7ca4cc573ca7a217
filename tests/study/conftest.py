import io
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from benchkit.records.runs import DatasetLabel
from benchkit.study.design import Photo, Row, Study, create_study, study_folder
from tests.reporting.records import HOSTILE

LABELS = [HOSTILE[0], HOSTILE[4], HOSTILE[5]]


def _png(photo, picture):
    """Its red tells the photo, and its green the picture. Each has another length."""
    image, file = Image.new("RGB", (60, 40), (photo, picture, 0)), io.BytesIO()
    image.save(file, "png", compress_level=picture)
    return file.getvalue()


@pytest.fixture
def folder():
    """The study `poll`, of four photos and three rows."""
    rows = [Row(label=label, run=f"secret-run{number}", is_ranked=number > 0) for number, label in enumerate(LABELS)]
    photos = [Photo(name=f"secret-photo{number}", group=number) for number in range(4)]
    dataset = DatasetLabel(name="secret-data", fingerprint="", synthetic=True)
    design, folder = Study(dataset=dataset, split="test", rows=rows, photos=photos), study_folder(Path("runs"), "poll")
    create_study(folder, design, ([_png(photo, picture) for picture in range(4)] for photo in range(4)))
    return folder


@pytest.fixture
def serve(folder):
    """Kills the last server, starts one, and gives its link."""
    servers = []

    def stop():
        for server in servers:
            server.kill()
            server.communicate()
        servers.clear()

    def start(port=0):
        stop()
        command = [sys.executable, "-m", "benchkit", "study", "serve", "poll", "--port", str(port)]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return servers[0].stdout.readline().strip()

    yield start
    stop()
