"""Every model path on a GPU, through the entry points that users call, and how GPUs are shared out.

The GPU is a fake one where the machine has none.
"""

import logging
import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from helpers import SAMPLE, document, read_lines, write_lines

from kbexpand import InputError, KnowledgeBase
from kbexpand.model.device import best_device
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import MODEL
from kbexpand.pipelines import fit, sharing
from kbexpand.pipelines.cluster import Connection
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.training.recipe import load_recipe
from kbexpand.training.run_folder import RunDraft, RunFolder
from rig.fake_gpu import GPU, fake_gpu
from rig.one_worker import one_worker, prepared

SMALL = {"window_tokens": 32, "description_tokens": 16, "sentences": 3, "sentence_tokens": 12}
TEXT = "Freddie Mercury saw Mercury from Paris, and the jaguar saw an apple."
DOCUMENTS = read_lines(SAMPLE / "documents.jsonl")
HAS_GPU = torch.cuda.is_available()
a_gpu = nullcontext if HAS_GPU else fake_gpu


@pytest.fixture
def ran():
    """The names of the classes of module that have run on the GPU."""
    names = set()

    def note(module, inputs):
        if any(weight.is_cuda for weight in module.parameters()):
            names.add(type(module).__name__)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield names


def use(path):
    """All that a knowledge base does with its model."""
    kb = KnowledgeBase(path)
    sentences = [{"text": "The Mercury capsule flew.", "start": 4, "end": 11}]
    kb.register([{"id": "new", "name": "Mercury", "description": "A spacecraft.", "sentences": sentences}])
    kb.teach([document(TEXT, "Paris", entity="new")])
    assert kb.search("mercury")
    raw, given = kb.link([{"text": TEXT}, document(TEXT, "Mercury", "Paris", "jaguar")], explain=True)
    assert raw.mentions and len(given.mentions) == 3


@pytest.mark.slow
def test_the_default_model_registers_links_and_is_finetuned(sample_path, engine, ran, run, tmp_path):
    documents = write_lines(tmp_path / "d.jsonl", DOCUMENTS[:6])
    with a_gpu():
        use(sample_path)
        assert run("finetune", documents, "--kb", sample_path, "--out", tmp_path / "m", "--epochs", 1)[0] == 0
    assert ran >= {
        "DescriptionEncoder",
        "HyperlinkEncoder",
        "AdapterFinetuning",
        "EDAdapter",
        "SpanModel",
        "Reader",
    }


@pytest.mark.parametrize(
    ("target", "mistake", "error"),
    [
        ("kbexpand.model.batch.Batch.to", lambda batch, device: batch, "same device"),
        ("torch.Tensor.cpu", lambda tensor: tensor, "same device|to numpy"),
        ("kbexpand.model.base.Model.spans", property(lambda model: model.shipped_spans), "same device"),
    ],
)
def test_a_planted_mismatch_fails(sample_path, monkeypatch, target, mistake, error):
    monkeypatch.setattr(target, mistake)
    with a_gpu(), pytest.raises((RuntimeError, TypeError), match=error):
        use(sample_path)


class Engine:
    """In place of DeepSpeed's, which would look for the GPU's driver."""

    def __init__(self, args, model, optimizer, config):
        assert args.device_rank == GPU.index and all(weight.is_cuda for weight in model.parameters())
        self.module, self.optimizer = model, optimizer
        self.coalesce_grad_reduction, self.backward = torch.enable_grad, torch.Tensor.backward
        self.destroy = optimizer.zero_grad

    def __call__(self, examples):
        return self.module(examples)

    def step(self):
        self.optimizer.step()
        self.optimizer.zero_grad()


@pytest.fixture
def engine(monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr("deepspeed.initialize", lambda **settings: [Engine(**settings)])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "base"), [("warm", ENGLISH_BASE), ("warm", None), ("paper", None)])
def test_every_stage_of_a_recipe_trains_and_its_model_links(
    name, base, tiny_base, engine, ran, tmp_path, monkeypatch
):
    from kbexpand.training.stages import Run

    monkeypatch.setattr("kbexpand.pipelines.prepare.FEWEST_PAGES", 5)
    ingest_records([SAMPLE / "entities.jsonl"], [SAMPLE / "documents.jsonl"], tmp_path / "corpus")
    recipe = load_recipe(name)
    recipe.check.max_pages = 0
    recipe.method, recipe.spans.max_pages = recipe.method.model_copy(update=SMALL), 10
    for stage in (*recipe.pretraining.stages, recipe.description, recipe.hyperlink, recipe.spans):
        stage.batch, stage.epochs = 4, 0.1
    folder = prepared(tmp_path / "corpus", base or tiny_base, recipe)
    with a_gpu(), one_worker(folder, recipe) as worker:
        Run(worker).train()
        KnowledgeBase.create(tmp_path / "kb", worker.output.trained).register(
            read_lines(SAMPLE / "entities.jsonl")
        )
        use(tmp_path / "kb")
    assert ran >= {"SpanAdaptation", *(["AdapterObjective"] if base else ["EDObjective", "EncoderObjective"])}
    assert MODEL.read(worker.output.trained)["config"]["trained"]


def test_the_place_heads_train_and_link(tiny_base, engine, ran, tmp_path):
    from kbexpand.training.spans.places import add_place_heads, train_heads

    model = untrained_model(tiny_base)
    add_place_heads(model)
    with RunDraft.of(tmp_path / "run", {}) as draft:
        draft.write_base(model)
        write_lines(
            draft.path / "labelled.jsonl",
            [document(TEXT, "Paris", "apple", type="LOC_NAME", cluster="a")] * 20,
        )
    (recipe := load_recipe("warm")).places.epochs = 0.1
    with a_gpu(), one_worker(RunFolder(tmp_path / "run"), recipe) as worker:
        train_heads(worker)
        ran.discard("Ranker")
        KnowledgeBase.create(tmp_path / "kb", worker.output.trained)
        use(tmp_path / "kb")
    assert ran >= {"PlaceObjective", "SpanModel", "Ranker"}


def test_no_gpus_keeps_this_process_off_the_gpu():
    with fake_gpu():
        assert best_device() == GPU
        Connection(gpus=0)
        assert (best_device().type, os.environ["CUDA_VISIBLE_DEVICES"]) == ("cpu", "")


@pytest.mark.parametrize(("flags", "on_gpu"), [([], True), (["--gpus", 0], False)])
def test_link_obeys_no_gpus_without_ray(sample_path, run, ran, tmp_path, flags, on_gpu):
    with a_gpu():
        assert (
            run("link", write_lines(tmp_path / "d.jsonl", [{"text": TEXT}]), "--kb", sample_path, *flags)[0]
            == 0
        )
    assert bool(ran) == on_gpu


def test_a_card_without_kernels_counts_as_a_cpu(monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(logging.getLogger("kbexpand"), "propagate", True)
    with fake_gpu():
        monkeypatch.setattr("torch.ones", refuse)
        assert best_device().type == "cpu" and "no kernel image" in caplog.text


def cluster(monkeypatch, free, usable=True):
    """Nodes of eight CPUs, with so many GPUs free."""
    nodes = {number: {"CPU": 8, "GPU": gpus} for number, gpus in enumerate(free)}
    state = SimpleNamespace(available_resources_per_node=lambda: nodes)
    listing = [{"Alive": True, "Resources": node} for node in nodes.values()]
    known = {"nodes": lambda: listing, "cluster_resources": lambda: {"GPU": sum(free)}}
    monkeypatch.setattr(sharing, "ray", SimpleNamespace(_private=SimpleNamespace(state=state), **known))
    for module in (sharing, fit):
        monkeypatch.setattr(module, "gpus_are_usable", lambda: usable)


@pytest.mark.parametrize(
    ("free", "usable", "workers", "gpus", "expected"),
    [
        ([4], True, None, None, (4, 1)),
        ([4], True, None, 0, (8, 0)),
        ([4], True, 1, 2, (2, 1)),
        ([0.25], True, None, None, (8, 0)),
        ([0.75, 0.75], True, None, None, (8, 0)),
        ([0.75, 0.25], True, None, 0.25, (4, 0.25)),
        ([1], False, None, None, (8, 0)),
    ],
)
def test_workers_see_only_the_gpus_that_they_reserve(monkeypatch, free, usable, workers, gpus, expected):
    cluster(monkeypatch, free, usable)
    share = sharing.share_out(workers, 100, gpus)
    assert (share.workers, share.gpus) == expected
    hidden = None if share.gpus else {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}}
    assert share.options().get("runtime_env") == hidden


@pytest.mark.parametrize(
    ("usable", "workers", "gpus", "message"),
    [
        (False, 1, 1, "cannot use the GPUs"),
        (True, 2, 0.5, "a whole GPU each"),
        (True, 2, 2, "4 workers need 4 GPUs"),
    ],
)
def test_training_refuses_gpus_that_would_fail(monkeypatch, usable, workers, gpus, message):
    cluster(monkeypatch, [2], usable)
    with pytest.raises(InputError, match=message):
        fit._share(workers, 100, gpus)
