import copy
import os
import shutil
from contextlib import ExitStack

import mmh3
import pytest
from helpers import SAMPLE, WORDS, read_lines

from rig.processes import reserved_port
from rig.s3 import WEED, environment, s3_server

S3_RESERVATION = reserved_port()
S3_PORT = S3_RESERVATION.getsockname()[1]
os.environ.update(environment(S3_PORT))  # No test can reach any other S3.
os.environ.pop("RAY_ADDRESS", None)
os.environ["OMP_NUM_THREADS"] = "1"  # `make test` runs two files at a time.
os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.3"  # Each checkpoint waits for one.


@pytest.fixture(scope="session")
def ray_node():
    from kbexpand.pipelines.cluster import connected

    with ExitStack() as stack:
        # Its workers keep this setting: in half precision, two runs' losses agree only roughly.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KBEXPAND_PRECISION", "float32")
            stack.enter_context(connected(cpus=2))
        yield


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The relay in front of a real server."""
    if not WEED:
        pytest.skip("SeaweedFS is not installed; run `make tools`")
    os.environ["KBEXPAND_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    with s3_server(S3_PORT) as relay:
        yield relay


@pytest.fixture
def run(capfd):
    """The program, in this process. A call gives its status, stdout and stderr."""
    from kbexpand.cli.main import main

    def call(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capfd.readouterr()

    return call


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setenv("KBEXPAND_PRECISION", "float32")


@pytest.fixture(scope="session")
def tiny_base(tmp_path_factory):
    """The folder of a small random BERT, for tests that need no knowledge of language."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("tiny-base")
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters, *(f"##{c}" for c in letters)]
    transformers.BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
        max_position_embeddings=128,
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def empty_kb(tmp_path, tiny_base):
    from kbexpand import KnowledgeBase

    return KnowledgeBase.create(tmp_path / "kb", tiny_base)


@pytest.fixture(scope="session")
def quantised_once():
    """Most tests open the same weights, whose conversion to int8 often takes longer than the test."""
    from kbexpand.model import inference

    convert = inference.in_int8
    converted = {}

    def remembered(transformer, tokenizer):
        key = tuple(mmh3.mmh3_x64_128_digest(weight.detach().numpy()) for weight in transformer.parameters())
        if key not in converted:
            converted[key] = convert(copy.deepcopy(transformer), tokenizer)
        return converted[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "in_int8", remembered)
        yield


@pytest.fixture(scope="session")
def sample_original(tmp_path_factory, quantised_once):
    from kbexpand import KnowledgeBase
    from kbexpand.model.hub import ENGLISH_BASE

    path = tmp_path_factory.mktemp("sample") / "kb"
    KnowledgeBase.create(path, ENGLISH_BASE).register(read_lines(SAMPLE / "entities.jsonl"))
    return path


@pytest.fixture
def sample_path(sample_original, tmp_path):
    """A private copy of a KB with the demo's entities and the untrained default model."""
    return shutil.copytree(sample_original, tmp_path / "sample")


@pytest.fixture
def sample_kb(sample_path):
    from kbexpand import KnowledgeBase

    return KnowledgeBase(sample_path)


@pytest.fixture
def served(sample_path):
    """Starts the service's routes on a copy of the sample, with no Ray. A call gives its address."""
    from rig.local_service import local_service

    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(local_service(sample_path, **settings))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what starts Ray or S3 as slow. Put the slowest files first, so that both workers end together."""
    for item in items:
        if {"ray_node", "s3"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    slowest = ["test_cluster", "test_training", "test_faults", "test_manual", "test_service", "test_page"]
    items.sort(key=lambda item: [*slowest, item.path.stem].index(item.path.stem))
