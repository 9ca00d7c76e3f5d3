"""The example that reads receipts, with a scripted model that knows each image by its bytes."""

import shutil

from tests.fakes.agent import completion
from tests.fakes.runner import ROOT
from tests.fakes.server import Response
from tests.files.samples import data_url, images_in

EXAMPLE = ROOT / "examples/receipts"
READINGS = {"cafe": "12.50, with 7.50 in change", "hardware": "21.60", "torn": "The total is torn off."}


def models(request):
    if request.method != "POST":
        return Response(status=405)
    readings = {data_url((EXAMPLE / f"images/{name}.png").read_bytes()): text for name, text in READINGS.items()}
    [image] = [url for message in request.json["messages"] for url in images_in(message["content"])]
    is_judge = "tools" in request.json
    return completion('{"choice": "yes"}' if is_judge else readings[image])


def test_it_passes_and_a_wrong_total_is_named_with_its_image(project, serve):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    env = {"MODELS_URL": serve(models).url, "OPENAI_API_KEY": "a-key-for-the-models"}
    run = project.run(env=env)
    assert run.code == 0, run.log
    assert run.results["counts"]["passed"] == 4

    shutil.copy(EXAMPLE / "images/cafe.png", project.folder / "images/hardware.png")
    wrong = project.run(env=env)
    assert wrong.code == 1
    assert "hardware.png" in wrong.summary
