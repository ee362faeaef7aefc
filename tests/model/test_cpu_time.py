"""cpu_ns_per_io counts a job's work, and neither its waiting nor its sleeping.

Each bound is a share of the job's own latency or of a delay, so that load cannot break it.
"""

from model import test_engine

engines, fio = test_engine.engines, test_engine.fio

SLOW_DRIVE = "threaded=1,delay_us=1000"
READS = {"rw": "randread", "number_ios": 300}


def test_waiting_for_the_drive_is_left_out(fio):
    jobs = {"alone": {}, "shared": {"jobs_per_queue": 2}, "sleeps": {"thinktime": "1ms"}}
    jobs["sleeps"]["thinktime_blocks"] = 10
    shares = {}
    # The figure is null where a hypervisor has stolen more time than these few I/Os take.
    for _ in range(5):
        result = fio(jobs, SLOW_DRIVE, "plain", **READS)
        for name in jobs:
            if cpu_ns := result.stat(name)["cpu_ns_per_io"]:
                shares[name] = cpu_ns / result.job(name)["read"]["lat_ns"]["mean"]
    assert shares.keys() == jobs.keys()
    assert max(shares.values()) < 0.2


def test_work_is_counted(fio):
    # Hashing 256 KiB is far more work than the rest of an I/O.
    writes = {"rw": "write", "bs": "256k", "size": "64m", "scramble_buffers": 0}
    jobs = {"plain": {}, "hashes": {"verify": "sha256", "do_verify": 0, "stonewall": 1}}
    result = fio(jobs, SLOW_DRIVE, "plain", **writes)
    assert result.stat("hashes")["cpu_ns_per_io"] > 5 * result.stat("plain")["cpu_ns_per_io"]


def test_without_waiting_it_is_all_of_the_cpu_time(fio):
    result = fio({"job": {"io_size": "4g", "norandommap": 1}}, "instant=1", "plain", rw="randread")
    job, line = result.job("job"), result.stat("job")
    by_fio = (job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] * 1e6 / line["ios"]
    assert 0.7 < line["cpu_ns_per_io"] / by_fio < 1.3


def test_it_is_null_where_it_cannot_be_known(fio):
    helped = {"rw": "write", "size": "8m", "verify": "crc32c", "verify_async": 1}
    result = fio({"short": {"rw": "read", "number_ios": 20}, "helped": helped}, flavour="plain")
    assert [line["cpu_ns_per_io"] for line in result.stats] == [None, None]
