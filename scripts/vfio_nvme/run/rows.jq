# The only place that knows fio's JSON and the engine's stats lines.
# Input: {fio: REPORT, stats: [LINE, ...]}. Output: an array with a flat row for each job name
# in each reporting group on each host.

def total(f): map(f // 0) | add;
def over($divisor): if . != null and ($divisor // 0) > 0 then . / $divisor else null end;
def directions: .read, .write, .trim | select((.total_ios // 0) > 0);

# The mean of a latency over several jobs and directions.
def mean(f): map(f | select(. != null)) | total(.N) as $n | total(.mean * .N) | over($n);

# Percentiles do not combine, so only a single job with a single direction has them.
def percentile($name):
  if length == 1 then .[0] | (.lat_ns.percentile // .clat_ns.percentile // {})[$name] else null end;

# A setting that all of a job's stats lines share. Lines that differ show as "a+b".
def setting(f):
  map(f | if type == "boolean" then (if . then 1 else 0 end) else . end)
  | unique | if length > 1 then map(tostring) | join("+") else .[0] end;

def engine:
  . as $lines
  | total(.ios) as $ios
  | {engine_jobs: length, errors: total(.errors)}
  + (["iommu_mode", "iommu_backend", "iommu_domain", "dma_page_size", "iommu_page_size",
      "dma_pool_size", "dma_pool_order", "dma_aliases", "lazy_queue", "lazy_reuse", "map_batch",
      "jobs_per_queue", "queue_size", "sq_doorbell"]
     | map(. as $key | {($key): ($lines | setting(.[$key]))}) | add)
  + (["commands", "maps", "unmaps", "sq_doorbells", "cq_doorbells", "map_ns", "unmap_ns", "copy_ns"]
     | map(. as $key | {($key + "_per_io"): ($lines | total(.[$key]) | over($ios))}) | add);

def host: if .hostname then "\(.hostname):\(.port)" else null end;

.stats as $stats
| .fio
| (.jobs // (.client_stats | map(select(.jobname != "All clients"))))
| group_by([host, .groupid, .jobname])
| map(
    .[0] as $first
    | map(directions) as $io
    | {
        host: ($first | host),
        job: $first.jobname,
        group: $first.groupid,
        error: (map(.error) | max),
        ios: ($io | total(.total_ios)),
        runtime_ms: ($io | map(.runtime) | max),
        iops: ($io | total(.iops)),
        bytes_per_second: ($io | total(.bw_bytes)),
        latency_samples: ($io | total(.lat_ns.N)),
        mean_ns: ($io | mean(.lat_ns)),
        submission_ns: ($io | mean(.slat_ns)),
        median_ns: ($io | percentile("50.000000")),
        p99_ns: ($io | percentile("99.000000"))
      }
    + ($stats | map(select(.job == $first.jobname)) | engine)
  )
