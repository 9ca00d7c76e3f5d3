import pytest

from evalgate.base.errors import UsageError
from evalgate.datasets.config import DatasetConfig
from evalgate.datasets.read import read_dataset


@pytest.fixture
def read(project):
    """Reads text or bytes, exactly as given, as the dataset of this name."""

    def read(name, content, columns=(), **config):
        project.write(name, content.encode() if isinstance(content, str) else content)
        return read_dataset(DatasetConfig(path=name, **config), project.folder, columns)

    return read


@pytest.fixture
def refusal(read, project):
    def refusal(name, content, **options):
        with pytest.raises(UsageError) as caught:
            read(name, content, **options)
        return str(caught.value).replace(f"{project.folder}/", "")

    return refusal


@pytest.fixture
def run_on(project, agent):
    """Runs one eval over a dataset. By default the agent, which echoes, must say the column `expected`."""

    def run_on(name, content, *, private=False, **eval_keys):
        project.write(name, content.encode() if isinstance(content, str) else content)
        each = {"id": "faq", "dataset": name, "assert": [{"contains": "{{ expected }}"}]} | eval_keys
        target = {"url": agent.url, "ready_timeout": 0}
        project.config({"target": target, "evals": [each], "concurrency": 1, "report": {"private": private}})
        return project.run()

    return run_on
