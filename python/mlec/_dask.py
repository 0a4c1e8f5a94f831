"""Runs the library's passes on a Dask cluster, which schedules, stores and recovers them."""

import importlib
import unicodedata
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _core
from ._columns import convert_column
from ._core_types import Column
from ._errors import DataError, FitError, RestartRequest, UsageError, describe_mismatch

# The plan, the indices of the columns that are read, and the index of the key column.
type Placement = tuple[str, list[int], int | None]

# A repeated request, as in the fit that precedes a test, is answered from this many bytes.
_MAX_CACHED_BYTES = 64 << 20
_MAX_RESTARTS = 100
_KEY_COLUMN = "__mlec_key"
_ORDER_COLUMN = "__mlec_order"
_ROW_INDEX_BITS = 36


@dataclass
class Traffic:
    """The passes over the partitions so far, and the bytes of their requests and replies."""

    partitions: int = 0
    passes: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class PartitionedFrame:
    """A Dask frame with its loaded partitions. The extension module calls the public methods."""

    def __init__(self, data: Any, name: str) -> None:
        self.frame = convert_to_frame(data, name)
        self.names = [str(label) for label in self.frame.columns]
        self.traffic = Traffic()
        self._client = get_client()
        self._loaded: tuple[str, list[Any]] = ("", [])
        self._replies: OrderedDict[tuple[str, bytes], list[bytes]] = OrderedDict()
        self._pilots: dict[object, _core.Table] = {}
        self._added_rows: dict[str, list[tuple[int, int]]] = {}
        self._restart_count = 0

    def broadcast(self, placement: Placement, request: bytes) -> list[bytes]:
        """Returns each partition's reply to `request`."""
        key = (placement[0], request)
        replies = self._replies.pop(key, None)
        if replies is None:
            replies = self._run_pass(_Partition.respond, placement, [request], len)
        self._replies[key] = replies
        sizes = [len(key[1]) + sum(map(len, value)) for key, value in self._replies.items()]
        while sum(sizes) > _MAX_CACHED_BYTES:
            self._replies.popitem(last=False)
            del sizes[0]
        return replies

    def collect_rows(self, placement: Placement, requests: list[bytes]) -> _core.Table:
        """Returns the pilot sample that `requests` select."""
        key = (placement[0], *requests)
        if key not in self._pilots:
            parts = self._run_pass(_Partition.select_rows, placement, requests, _measure_frame)
            concatenate = importlib.import_module("dask.dataframe.dispatch").concat
            pilot = concatenate([part for part in parts if len(part)] or parts, ignore_index=True)
            table = _create_table(pilot, self.names, placement[1], "a sample of the partitions")
            # A command collects at most two samples.
            self._pilots = dict(list(self._pilots.items())[-1:]) | {key: table}
        return self._pilots[key]

    def add_rows(self, placement: Placement, rows: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Returns the rows that the pilot sample has gained. Further `rows` restart the command."""
        added = self._added_rows.setdefault(placement[0], [])
        if not rows:
            return added
        added += rows
        self._restart_count += 1
        if self._restart_count % _MAX_RESTARTS == 0:
            raise FitError(
                f"no maximum could be verified: after {_MAX_RESTARTS} restarts, the search still "
                "finds rows of the partitions that violate the support"
            )
        raise RestartRequest

    def _load_partitions(self, placement: Placement) -> list[Any]:
        plan, columns, key = placement
        if self._loaded[0] != plan:
            frame = self.frame[[self.frame.columns[index] for index in columns]]
            suffix = ""
            if key is not None:
                frame = shuffle_frame(frame, self.frame.columns[key])
                suffix = f" after a shuffle by `{self.names[key]}`"
            load = importlib.import_module("dask").delayed(_Partition, pure=False)
            description = _PartitionDescription(self.names, columns, plan)
            tasks = [
                load(part, description, f"partition {index}{suffix}")
                for index, part in enumerate(frame.to_delayed())
            ]
            self._loaded = (plan, self._client.compute(tasks))
        return self._loaded[1]

    def _run_pass[T](
        self,
        task: Callable[[_Partition, bytes], T],
        placement: Placement,
        requests: list[bytes],
        measure: Callable[[T], int],
    ) -> list[T]:
        partitions = self._load_partitions(placement)
        requests = requests * len(partitions) if len(requests) == 1 else requests
        futures = self._client.map(task, partitions, requests, pure=False)
        try:
            replies: list[T] = self._client.gather(futures)
        finally:
            # After an interrupt, this cancels the tasks.
            for future in futures:
                future.release()
        self.traffic.partitions = len(replies)
        self.traffic.passes += 1
        self.traffic.bytes_sent += sum(map(len, requests))
        self.traffic.bytes_received += sum(map(measure, replies))
        return replies


class _PartitionDescription:
    """What all partitions share. Dask does not look for tasks inside an ordinary object."""

    def __init__(self, names: list[str], columns: list[int], plan: str) -> None:
        self.names, self.columns, self.plan = names, columns, plan


class _Partition:
    """A partition on a worker. Dask may move it or spill it, as its pandas frame."""

    def __init__(self, frame: Any, description: _PartitionDescription, origin: str) -> None:
        self._frame, self._description, self._origin = frame, description, origin
        table = _create_table(frame, description.names, description.columns, origin)
        self._partition = _core.Partition(description.plan, table)

    def respond(self, request: bytes) -> bytes:
        return self._partition.respond(request)

    def select_rows(self, request: bytes) -> Any:
        return self._frame.take(self._partition.select_rows(request))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Partition, (self._frame, self._description, self._origin)

    def __sizeof__(self) -> int:
        return _measure_frame(self._frame)


def get_client() -> Any:
    """Returns the current `dask.distributed` client."""
    try:
        return importlib.import_module("distributed").get_client()
    except ImportError, ValueError:
        raise UsageError(
            "a Dask data frame needs a `dask.distributed` client; create a `Client()` first"
        ) from None


def convert_to_frame(data: Any, name: str) -> Any:
    """Returns a Dask frame, series or 1-D array as a frame, with a named index as a column."""
    if hasattr(data, "to_dask_dataframe") and getattr(data, "ndim", None) == 1:
        data = data.to_dask_dataframe(columns="")
    if not hasattr(data, "map_partitions") or not hasattr(data, "index"):
        raise DataError(describe_mismatch(name, "a Dask data frame, series or 1-D array", data))
    frame = data.to_frame(name=data.name or "") if data.ndim == 1 else data
    index_name = frame.index.name
    return frame if index_name is None or index_name in frame.columns else frame.reset_index()


def shuffle_frame(frame: Any, column: Any) -> Any:
    """Moves the rows with equal values of `column` to one partition, in their original order."""
    meta = _add_shuffle_columns(frame._meta, column)  # noqa: SLF001
    keyed = frame.map_partitions(_add_shuffle_columns, column, meta=meta)
    return keyed.shuffle(_KEY_COLUMN).map_partitions(_restore_order, meta=frame._meta)  # noqa: SLF001


def _add_shuffle_columns(part: Any, column: Any, partition_info: Any = None) -> Any:
    import numpy as np

    pandas = importlib.import_module("pandas")
    codes, levels = pandas.factorize(part[column])
    # Any two values that the library may take for one level must have the same hash.
    texts = pandas.Series([str(level) for level in levels], dtype=object)
    texts = texts.map(lambda text: unicodedata.normalize("NFKC", text).strip().casefold())
    texts = texts.map(lambda text: text.removesuffix(".0")).to_numpy(object)
    keys = np.append(pandas.util.hash_array(texts), np.uint64(0))[codes]
    first = (partition_info["number"] if partition_info else 0) << _ROW_INDEX_BITS
    return part.assign(**{_KEY_COLUMN: keys, _ORDER_COLUMN: first + np.arange(len(part))})


def _restore_order(part: Any) -> Any:
    return part.sort_values(_ORDER_COLUMN).drop(columns=[_KEY_COLUMN, _ORDER_COLUMN])


def _create_table(frame: Any, names: list[str], columns: list[int], origin: str) -> _core.Table:
    """Returns a table with all the `names`, of which `frame` has only the `columns`."""

    def load_column(index: int) -> Column:
        return convert_column(frame.iloc[:, columns.index(index)], names[index])

    return _core.Table(names, len(frame), load_column, origin)


def _measure_frame(frame: Any) -> int:
    return int(frame.memory_usage(index=False).sum())


def map_predictions(frame: Any, predict: Callable[[Any], Any]) -> Any:
    """Returns the lazy frame of `predict` on each partition, without the row numbers."""
    delayed = importlib.import_module("dask").delayed
    # The first partition that has a usable row gives the columns.
    for part in frame.to_delayed():
        meta = delayed(_infer_columns)(part, predict).compute()
        if meta is not None:
            return frame.map_partitions(_predict_partition, predict, meta, meta=meta)
    raise DataError("`data` has no row with all the values that the prediction uses")


def _infer_columns(part: Any, predict: Callable[[Any], Any]) -> Any:
    predictions = _predict_partition(part, predict, None)
    return None if predictions is None else predictions.iloc[:0]


def _predict_partition(part: Any, predict: Callable[[Any], Any], empty: Any) -> Any:
    if len(part) == 0:
        return empty
    try:
        predictions = predict(part).drop(columns="row", errors="ignore")
    except DataError as error:
        if "has no row to fit" in error.message:
            return empty
        raise
    # The categories would differ between partitions.
    return predictions.astype(dict.fromkeys(predictions.select_dtypes("category"), "str"))
