"""Metadata and end-to-end protection, against nvme-cli and the controller's own checks."""

from dataclasses import dataclass

import pytest

from lab.every_mode import (
    MODES,
    bind_kernel,
    boot_on,
    filled,
    kernel_namespaces,
    pattern_option,
    target,
    tracing,
)
from lab.harness import fio, refusal, shell, try_fio, well_behaved

BLOCKS = 1024
# With 4 KiB blocks an I/O is split into two commands.
IO_BLOCKS = 5
JOB_BLOCKS = 2 * IO_BLOCKS
FIRST = 16
ALL_BLOCKS = JOB_BLOCKS * len(MODES)
TAG = 0x5AC3
OLD = b"\xee"
# nvme-cli's --prinfo bits.
GENERATE, GUARD, APPTAG, REFTAG = 8, 4, 2, 1


@dataclass(frozen=True)
class Format:
    nsid: int
    data: int
    metadata: int
    extended: bool = False
    protection: int = 0
    guard_bits: int = 16
    protection_first: bool = False

    @property
    def properties(self):
        values = {
            "logical_block_size": self.data,
            "physical_block_size": self.data,
            "ms": self.metadata,
            "mset": self.extended,
            "pi": self.protection,
            "pil": self.protection_first,
            "pif": 2 * (self.guard_bits == 64),
        }
        return {name: str(int(value)) for name, value in values.items()}

    @property
    def protection_bytes(self):
        return 16 if self.guard_bits == 64 else 8

    def block(self, pi_act):
        """The bytes that a block takes in the host's buffer."""
        stripped = pi_act and self.protection and self.metadata == self.protection_bytes
        return self.data + (self.metadata if self.extended and not stripped else 0)

    def guard_at(self, lba):
        """QEMU's image has all the data, and then all the metadata."""
        inside = 0 if self.protection_first else self.metadata - self.protection_bytes
        return BLOCKS * self.data + lba * self.metadata + inside


SEPARATE = Format(1, 4096, 8)
EXTENDED = Format(2, 4096, 64, extended=True)
PROTECTED = (
    Format(3, 4096, 16, protection=1),
    Format(4, 512, 16, extended=True, protection=2, protection_first=True),
    Format(5, 4096, 8, extended=True, protection=3),
    Format(6, 4096, 16, protection=1, guard_bits=64),
    Format(7, 4096, 16, extended=True, protection=1, guard_bits=64),
)
FORMATS = (SEPARATE, EXTENDED, *PROTECTED)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    directory = tmp_path_factory.mktemp("media")
    return {form: directory / str(form.nsid) for form in FORMATS}


def erase(images):
    for form, image in images.items():
        with image.open("r+b" if image.exists() else "wb") as file:
            file.write(OLD * BLOCKS * (form.data + form.metadata))


@pytest.fixture(scope="module")
def booted(images):
    erase(images)
    with boot_on([(image, form.properties) for form, image in images.items()]) as guest:
        bind_kernel(guest)
        found = kernel_namespaces(guest, len(FORMATS)).items()
        shell(guest, "\n".join(f"ln -s {path} /dev/namespace{nsid}" for nsid, path in found))
        yield guest


@pytest.fixture
def guest(booted, images):
    erase(images)
    return booted


def job(form, mode, pi_act=0, **options):
    block = form.block(pi_act)
    checks = "GUARD,APPTAG" if form.protection == 3 else "GUARD,APPTAG,REFTAG"
    return {
        **target(mode, form.nsid),
        "offset": (FIRST + MODES.index(mode) * JOB_BLOCKS) * block,
        "size": JOB_BLOCKS * block,
        "bs": IO_BLOCKS * block,
        "iodepth": 2,
        "md_per_io_size": IO_BLOCKS * form.metadata,
        **({"pi_act": pi_act, "pi_chk": checks, "apptag": TAG} if form.protection else {}),
        **options,
    }


def in_every_mode(formats, **options):
    return {f"{form.nsid}-{mode}": job(form, mode, **options) for form in formats for mode in MODES}


def nvme_cli(verb, form, action=0, data="/dev/null"):
    """A command line that moves every job's blocks, with all the checks that the format has."""
    checks = GUARD | APPTAG | (REFTAG if form.protection != 3 else 0)
    opcode = {"write": 1, "read": 2}[verb]
    dwords = f"--cdw10={FIRST} --cdw12={(action | checks) << 26 | ALL_BLOCKS - 1}"
    tags = f"--cdw14={FIRST} --cdw15={0xFFFF0000 | TAG}"
    stripped = action and form.metadata == form.protection_bytes
    metadata = 0 if form.extended or stripped else ALL_BLOCKS * form.metadata
    sizes = f"--data-len={ALL_BLOCKS * form.block(action)} --metadata-len={metadata}"
    return (
        f"nvme io-passthru /dev/namespace{form.nsid} -n {form.nsid} --opcode={opcode} --{verb} "
        f"{dwords} {tags} {sizes} --input-file={data}"
    )


def stored(images, form):
    """The jobs' data and metadata, after a check that all around them is untouched."""
    medium, parts = images[form].read_bytes(), []
    for area, size in (
        (medium[: BLOCKS * form.data], form.data),
        (medium[BLOCKS * form.data :], form.metadata),
    ):
        start, end = FIRST * size, (FIRST + ALL_BLOCKS) * size
        assert set(area[:start] + area[end:]) == set(OLD)
        parts.append(area[start:end])
    return parts


def written(form, pi_act=0):
    """The data and the interleaved metadata of the buffers that the jobs write."""
    block = form.block(pi_act)
    buffers = filled(1, IO_BLOCKS * block) * (ALL_BLOCKS // IO_BLOCKS)
    blocks = [buffers[at : at + block] for at in range(0, len(buffers), block)]
    return [b"".join(b[: form.data] for b in blocks), b"".join(b[form.data :] for b in blocks)]


def test_metadata_goes_with_its_blocks(guest, images):
    verified = {"rw": "write", "verify": "pattern", "verify_pattern": pattern_option(1)}
    fio(guest, in_every_mode((SEPARATE, EXTENDED), **verified))
    assert stored(images, EXTENDED) == written(EXTENDED)
    # fio has no source for separate metadata, so it is zeros.
    assert stored(images, SEPARATE) == [written(SEPARATE)[0], bytes(ALL_BLOCKS * 8)]


def test_metadata_with_other_policies_and_commands(guest):
    verified = {"rw": "write", "verify": "pattern", "verify_pattern": pattern_option(1)}
    compared = verified | {"verify_mode": "compare"}
    narrow, wide = PROTECTED[0], PROTECTED[3]
    jobs = {
        "reuse": job(narrow, "lazy", lazy_reuse=1, dma_pool_size="1m", **verified),
        "batch": job(narrow, "strict", map_batch=1, iodepth_batch_submit=2, **verified),
        "aliases": job(narrow, "static", dma_aliases=20, iodepth=1, **verified),
        "compare": job(narrow, "bounce", **compared),
        "compare-wide": job(wide, "strict", **compared),
        "compare-extended": job(EXTENDED, "lazy", **compared),
        "zeroes": job(wide, "static", write_mode="zeroes", **verified | {"verify_pattern": "0x00"}),
    }
    run = fio(guest, jobs)
    assert {name: run.job(name)["read"]["io_bytes"] for name in jobs} == {
        name: options["size"] for name, options in jobs.items()
    }


@pytest.mark.parametrize(("pi_act", "sgl"), [(0, 0), (1, 1)])
def test_what_the_engine_writes_passes_the_kernels_checked_read(guest, images, pi_act, sgl):
    options = {"rw": "write", "buffer_pattern": pattern_option(1), "enable_sgl": sgl}
    with tracing(guest, "pci_nvme_dif_rw") as trace:
        fio(guest, in_every_mode(PROTECTED, pi_act=pi_act, **options))
    sent = {int(line.split()[-1], 16) for line in trace().splitlines()}
    assert sent == {pi_act * GENERATE | GUARD | APPTAG | tag for tag in (0, REFTAG)}
    for form in PROTECTED:
        assert stored(images, form)[0] == written(form, pi_act)[0]
    with tracing(guest, "pci_nvme_dif_prchk_guard_*") as trace:
        shell(guest, "\n".join(nvme_cli("read", form) for form in PROTECTED))
    # A block can opt out of checks, so count them.
    assert trace().count("crc16") == 3 * ALL_BLOCKS
    assert trace().count("crc64") == 2 * ALL_BLOCKS


def test_the_kernels_blocks_pass_and_a_corrupted_guard_is_caught(guest, images):
    shell(guest, "\n".join(nvme_cli("write", f, GENERATE, "/dev/urandom") for f in PROTECTED))
    for form in PROTECTED:
        with images[form].open("r+b") as file:
            for index in range(len(MODES)):
                # The last block of each job's second I/O.
                file.seek(form.guard_at(FIRST + (index + 1) * JOB_BLOCKS - 1))
                byte = file.read(1)[0]
                file.seek(-1, 1)
                file.write(bytes([byte ^ 1]))
    jobs = in_every_mode(PROTECTED, rw="read", iodepth=1)
    for form in PROTECTED:
        jobs[f"{form.nsid}-stripped"] = job(form, "strict", pi_act=1, rw="read", iodepth=1)
    passing = {
        "unchecked": job(PROTECTED[0], "static", rw="read", pi_chk="APPTAG|REFTAG"),
        "masked": job(
            PROTECTED[0], "static", rw="read", pi_chk="APPTAG", apptag=TAG ^ 1, apptag_mask=0xFFFE
        ),
    }
    other_tag = job(PROTECTED[0], "static", rw="read", iodepth=1, apptag=TAG ^ 1)
    with well_behaved(guest):
        run = try_fio(guest, {**jobs, **passing, "other-tag": other_tag})
    for name, options in jobs.items():
        assert run.job(name)["read"]["io_bytes"] == options["bs"], run.stderr
        assert (run.stat(name)["ios"], run.stat(name)["errors"]) == (2, 1)
    assert run.stderr.count("End-to-end Guard Check Error") == len(jobs)
    assert run.stderr.count("End-to-end Application Tag Check Error") == 1
    assert [run.job(name)["error"] for name in passing] == [0, 0]
    assert run.status == len(jobs) + 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (job(SEPARATE, "static", md_per_io_size=8), "Set md_per_io_size=40."),
        (job(EXTENDED, "static", bs=4096), "4160 bytes with their metadata"),
        (job(PROTECTED[2], "static", pi_chk="REFTAG"), "no reference tag"),
        (job(EXTENDED, "static", zonemode="zbd", zonesize=4160 * 64), "no multiple of 512"),
    ],
)
def test_a_job_that_does_not_fit_the_format_is_refused(guest, options, words):
    assert words in refusal(guest, {"job": options})
