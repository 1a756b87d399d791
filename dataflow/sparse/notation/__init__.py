"""Index notation over dense and sparse tensors, turned into IR. Shared by `dataflow.sparse` and by graphs."""
