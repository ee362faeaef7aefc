"""The fio-vfio-nvme tool: set-up, the lab, experiments and their analysis."""
