"""`-text` decodes what Hadoop's codecs and SequenceFiles hold, and says what it cannot decode."""

import gzip
import struct

import pytest

from drivers import read, write
from shells import twins_in

TEXT = "".join(f"line {number} é\n" for number in range(30_000))
ENDINGS = ("gz", "deflate", "bz2", "snappy")


@pytest.fixture(scope="module")
def twins(running, tmp_path_factory):
    with twins_in(running, running, tmp_path_factory.mktemp("text"), share_files=True) as both:
        yield both


def text_of(side, name, stored):
    write(side.fs, f"{side.top}/{name}", stored)
    return side.run(f"-text @/{name}")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_compressed_file_twice_over_and_cut_short(twins, ending):
    side = twins.staddle
    side.java.writeCompressed(side.fs, f"{side.top}/one.{ending}", TEXT.encode())
    stored = read(side.fs, f"{side.top}/one.{ending}")
    assert twins.outputs(f"-text @/one.{ending}") == ((0, TEXT, ""),) * 2
    assert text_of(side, f"two.{ending}", stored * 2) == (0, TEXT * 2, "")
    write(side.fs, f"{side.top}/cut.{ending}", stored[:30])
    cut = side.run(f"-text @/cut.{ending} @/file")
    assert (cut.code, cut.out[-4:]) == (1, "file")
    assert cut.err.startswith(f"text: `@/cut.{ending}': ")


def test_gzip_needs_no_ending_and_a_short_file_no_format(twins):
    for name, stored in (("packed", gzip.compress(b"text") + bytes(9)), ("empty.gz", b""), ("SEA", b"SEA")):
        write(twins.hadoop.fs, f"{twins.hadoop.top}/{name}", stored)
    assert twins.outputs("-text @/packed @/empty.gz @/SEA") == ((0, "textSEA", ""),) * 2


def test_lz4_and_zstd(twins):
    """Hadoop needs further libraries to write these, so the bytes follow the formats' own rules."""
    chunks = (b"\x34abc\x03\x00\x50final", b"\x10!")
    lz4 = struct.pack(">i", 17) + b"".join(struct.pack(">i", len(chunk)) + chunk for chunk in chunks)
    assert text_of(twins.staddle, "a.lz4", lz4 * 2) == (0, "abcabcabcabfinal!" * 2, "")
    # A block as it is, and a last one of one repeated byte.
    frame = b"\x28\xb5\x2f\xfd\x20\x08" + b"\x18\0\0abc" + b"\x2b\0\0z"
    skipped = b"\x50\x2a\x4d\x18\x02\0\0\0??"
    assert text_of(twins.staddle, "a.zst", frame + skipped + frame) == (0, "abczzzzz" * 2, "")
    with_wrong_sum = frame[:4] + b"\x24" + frame[5:] + b"0000"
    assert "fails its checksum" in text_of(twins.staddle, "b.zst", with_wrong_sum).err


@pytest.mark.parametrize(
    ("compression", "codec", "key", "value"),
    [
        ("NONE", "default", "Text", "Bytes"),
        ("NONE", "default", "Float", "Double"),
        ("RECORD", "default", "Int", "Text"),
        ("RECORD", "snappy", "Long", "Null"),
        ("RECORD", "gzip", "Boolean", "Byte"),
        ("BLOCK", "deflate", "VInt", "VLong"),
        ("BLOCK", "snappy", "Null", "Text"),
        ("BLOCK", "bzip2", "Short", "Text"),
    ],
)
def test_sequence_files(twins, compression, codec, key, value):
    name = f"{compression}-{codec}-{key}"
    twins.hadoop.java.writeSequenceFile(f"{twins.hadoop.top}/{name}", compression, codec, key, value, 300)
    theirs, ours = twins.outputs(f"-text @/{name}")
    assert ours == theirs
    assert (ours.code, ours.out.count("\n")) == (0, 300)


def test_what_cannot_be_decoded_is_named(twins):
    side = twins.staddle
    side.java.writeSequenceFile(f"{side.top}/hashes", "NONE", "default", "Int", "Other", 1)
    assert 'class "org.apache.hadoop.io.MD5Hash" are unsupported' in side.run("-text @/hashes").err
    for name, stored, complaint in (
        ("rows.avro", b"Obj\x01rest", "Avro files are unsupported"),
        ("old.seq", b"SEQ\x03rest", "SequenceFiles of version 3 are unsupported"),
        ("huge.snappy", b"\x7f\xff\xff\xff", "above the limit"),
    ):
        done = text_of(side, name, stored)
        assert (done.code, done.out) == (1, "")
        assert complaint in done.err
