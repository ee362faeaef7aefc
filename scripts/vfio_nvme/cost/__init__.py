"""`cost`: what the IOMMU costs the workload of a job file."""
