"""The batch jobs: ingest, train and expand, on Ray Data and Ray Train."""

from kbexpand.pipelines import cluster as cluster  # It sets what Ray reads on import.
