"""A QEMU guest that gives real VFIO, an IOMMU and NVMe controllers without hardware."""
