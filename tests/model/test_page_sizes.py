"""Kernels with pages of 16 and 64 KiB. The model's IOMMU then maps nothing smaller."""

import pytest

from model import test_engine
from model.test_engine import VERIFIED, in_every_mode

engines, fio = test_engine.engines, test_engine.fio


@pytest.mark.parametrize("kib", [16, 64])
def test_data_verifies_in_every_mode(fio, kib):
    jobs = in_every_mode()
    more = {
        "batches": {"iommu_mode": "strict", "map_batch": 1, "iodepth_batch_submit": 4},
        "reuse": {"iommu_mode": "lazy", "lazy_reuse": 1, "dma_pool_size": "4m"},
        "unaligned": {"iommu_mode": "strict", "iomem_align": 4096 + 512, "enable_sgl": 1},
        "aliases": {"bsrange": "4k-4k", "dma_aliases": 32},
        "packed": {"bsrange": "4k-4k", "dma_pool_stride": "4k", "dma_pool_size": "1m"},
    }
    for index, (name, options) in enumerate(more.items()):
        jobs[name] = {"offset": f"{32 + 4 * index}m", **options}
    model = f"page_kib={kib},sgl=1,metadata=8,hmb_pages=5"
    result = fio(
        jobs, model, bsrange="512-100k", md_per_io_size=2048, host_memory_buffer=1, **VERIFIED
    )
    assert result.status == 0, result.stderr
    assert all(job["read"]["io_bytes"] == job["write"]["io_bytes"] > 0 for job in result.jobs)
    assert {(line["dma_page_size"], line["iommu_page_size"]) for line in result.stats} == {
        (kib << 10, kib << 10)
    }


@pytest.mark.parametrize(
    ("kib", "options", "cause"),
    [
        (16, {"dma_page_size": "4k"}, "or choose from 16k, 2m, 32m, 1g."),
        (64, {"dma_page_size": "1g"}, "or choose from 64k, 2m, 512m."),
        (4, {"dma_page_size": "64k"}, "or choose from 4k, 2m, 1g."),
        (64, {"dma_page_size": "2m"}, "this IOMMU has no 2 MiB entries"),
        (64, {"iommu_mode": "strict", "dma_pool_stride": "16k"}, "Use a multiple of 64k."),
    ],
)
def test_no_other_size_takes_the_place_of_the_one_asked_for(fio, kib, options, cause):
    result = fio({"job": options}, f"page_kib={kib}")
    assert (result.status, result.stats) == (1, [])
    assert cause in result.messages[0]
