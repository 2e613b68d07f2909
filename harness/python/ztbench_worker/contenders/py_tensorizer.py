"""CoreWeave's Tensorizer. A local file is given as a `Path`, which it never takes for a URL."""

import os
from typing import ClassVar

from tensorizer import TensorDeserializer, TensorSerializer
from tensorizer.stream_io import open_stream

from .. import cloud
from ..adapter import Adapter, Names
from ..backends import Tensors
from ..calls import Code

# Its default of 2 would leave most of a store's speed unused.
S3_READERS = 32


class Contender(Adapter):
    notes: ClassVar = {"write": "the library always computes CRC-32 and SHA-256"}

    def code(self) -> Code:
        only = ", set(names).__contains__" if self.job.scenario == "selective" else ""
        setup, file = "import pathlib, tensorizer", "pathlib.Path($file)"
        if self.job.urls:
            setup += ", os"
            endpoint = "os.getenv('AWS_ENDPOINT_URL', 'https://s3.amazonaws.com')"
            file = f"tensorizer.stream_io.open_stream($file, s3_endpoint={endpoint})"
            only += f", num_readers={S3_READERS}"
        return Code(
            setup,
            write="f = tensorizer.TensorSerializer(pathlib.Path($file)); "
            "f.write_state_dict($tensors); f.close()",
            opened=f"tensorizer.TensorDeserializer({file}, {self.native.device!r}{only})",
            everything="dict(f)",
            chosen="dict(f)",
        )

    def write(self, tensors: Tensors) -> None:
        serializer = TensorSerializer(self.path)
        serializer.write_state_dict(tensors)
        serializer.close()

    def load(self, names: Names) -> Tensors:
        only = None if names is None else set(names).__contains__
        if url := self.job.urls.get(self.path):
            self.file = TensorDeserializer(
                _open(url), self.native.device, only, num_readers=S3_READERS
            )
        else:
            self.file = TensorDeserializer(self.path, self.native.device, only)
        return dict(self.file)


def _open(url: str) -> object:
    """Without an endpoint, it would ask CoreWeave's own store."""
    endpoint, key = cloud.s3_endpoint(), "" if cloud.is_unsigned() else None
    return open_stream(
        url,
        s3_access_key_id=key,
        s3_secret_access_key=key,
        s3_endpoint=endpoint,
        s3_region_name=cloud.s3_region(),
        s3_config_path=os.devnull,
        force_http=endpoint.startswith("http://"),
    )
