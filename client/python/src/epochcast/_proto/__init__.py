"""The API's message classes, made from descriptors that the package's build compiles.

Generated Python would demand a protobuf runtime as new as its generator, and would clash with stock stubs of the same
files. Descriptors in a pool of their own do neither.
"""

from importlib import resources
from types import SimpleNamespace
from typing import TYPE_CHECKING

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

__all__ = ["admin_pb2", "broadcast_pb2", "epoch_pb2", "members_pb2"]

_pool = descriptor_pool.DescriptorPool()
_descriptors = resources.files(__name__).joinpath("api.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file:
    _pool.Add(_file)


def _messages_of(file: str) -> SimpleNamespace:
    types = _pool.FindFileByName(f"epochcast/v1/{file}.proto").message_types_by_name
    return SimpleNamespace(**{name: message_factory.GetMessageClass(types[name]) for name in types})


if TYPE_CHECKING:
    from . import admin_pb2, broadcast_pb2, epoch_pb2, members_pb2
else:
    admin_pb2, broadcast_pb2, epoch_pb2, members_pb2 = map(_messages_of, ["admin", "broadcast", "epoch", "members"])
