"""Reads for the `binfleet` program the formats for which only Python has libraries.

client/formats/io/python_helper.cc runs it, with a socket as stdin. A message is a count and that
many fields, each a size and that many bytes. Counts and sizes are native 64-bit integers.

    convert PATH OUTPUT       -> done       (a ROOT file's histograms, as zipped UHI)
    unpack CODEC PATH OUTPUT  -> done
    open FORMAT PATH TREE     -> table TREE ENTRIES COLUMN...
    read COLUMNS...           -> any number of rows and progress, and then done

`read` has a field for each histogram, such as "3:real 0:text", with positions among the table's
columns. `rows HISTOGRAM COUNT ...` has an array for each of them, which for text is followed by the
number of labels, and the labels. `progress ENTRIES` says how many are done. Any answer may instead
be `error TEXT`.
"""

import os
import shutil
import signal
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from binfleet import _root_reader, _table_reader

_SIZE = struct.Struct("=Q")

Message = Sequence[Any]  # Of text, numbers and bytes.


class _Server:
    _table: _table_reader.Table

    def answer(self, command: str, fields: list[str]) -> Iterator[Message]:
        if command == "open":
            self._table = _table_reader.open_table(*fields)
            yield "table", self._table.tree, self._table.entries, *self._table.names
            return
        if command == "read":
            yield from self._read(fields)
        elif command == "unpack":
            _unpack(*fields)
        else:
            path, output = fields
            _root_reader.convert(path, output)
        yield ("done",)

    def _read(self, histograms: list[str]) -> Iterator[Message]:
        requests = [
            [(int(position), kind) for position, kind in (one.split(":") for one in text.split())]
            for text in histograms
        ]
        done = 0
        for entries, arrays in self._table.chunks({i for one in requests for i, _ in one}):
            for number, request in enumerate(requests):
                columns = _table_reader.flat_columns(
                    [(self._table.names[i], arrays[i], kind) for i, kind in request]
                )
                fields: list[Any] = ["rows", number, columns[0].shape[0] if columns else entries]
                for column in columns:
                    fields.append(column.values.tobytes())
                    if column.strings is not None:
                        fields += len(column.strings), *column.strings
                yield fields
            done += entries
            yield "progress", done


def _unpack(codec: str, path: str, output: str) -> None:
    if codec == "zstd":
        source = import_module("pyarrow").input_stream(path, compression=codec)
    else:
        source = import_module({"bzip2": "bz2", "xz": "lzma"}[codec]).open(path)
    with source, Path(output).open("wb") as sink:
        shutil.copyfileobj(source, sink)


def _describe(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"reading it takes {error.name}: pip install 'binfleet[files]'"
    if type(error) is ValueError:
        return str(error)
    cause = " ".join(str(error).split())
    return f"it is damaged, cut short or unsupported ({type(error).__name__}: {cause:.300})"


def _pack(message: Message) -> bytes:
    fields = [one if isinstance(one, bytes) else os.fsencode(str(one)) for one in message]
    pieces = (piece for field in fields for piece in (_SIZE.pack(len(field)), field))
    return b"".join([_SIZE.pack(len(fields)), *pieces])


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The program gets Ctrl-C too, and reports it.
    server = _Server()
    with socket.socket(fileno=0) as program, program.makefile("rb") as requests:
        while count := requests.read(_SIZE.size):
            command, *fields = (
                os.fsdecode(requests.read(*_SIZE.unpack(requests.read(_SIZE.size))))
                for _ in range(*_SIZE.unpack(count))
            )
            try:
                for answer in server.answer(command, fields):
                    program.sendall(_pack(answer))
            except Exception as error:
                program.sendall(_pack(["error", _describe(error)]))


if __name__ == "__main__":
    with suppress(ConnectionError):  # The program was killed.
        main()
