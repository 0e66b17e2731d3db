"""Training a quantised index where FAISS has GPUs. An index on the CPU stands in for theirs."""

import faiss
import numpy as np

from kbexpand.store.vector_index import Embeddings, QuantisedIndex


def test_the_index_that_clusters_on_gpus_is_freed(tmp_path, monkeypatch):
    ends = []

    class OnGpus(faiss.IndexFlatIP):
        def __del__(self):
            ends.append({"centres": self.ntotal, "freed": self.thisown})

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "index_cpu_to_all_gpus", lambda flat: OnGpus(flat.d), raising=False)
    rows = np.random.default_rng(0).standard_normal((800, 8), dtype=np.float32)
    QuantisedIndex.write(tmp_path, Embeddings("rows", rows, np.asarray))
    assert ends == [{"centres": 20, "freed": True}]
