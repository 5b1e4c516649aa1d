# make, or: make TORCH_CUDA_ARCH_LIST="8.0 9.0+PTX"
PYTHON ?= python3
NVCC ?= $(shell $(PYTHON) -c "import archsel; print(archsel.select('All').toolkit.nvcc)")
# $(shell) hides a failure, so an empty answer must stop the build.
COMPILER := $(or $(NVCC),$(error archsel found no nvcc))

# pip's CUDA 13.0 and 13.1 link only with the -L.
halfsum: halfsum.cu nvcc.flags
	"$(COMPILER)" --options-file nvcc.flags -L"$$(dirname "$(COMPILER)")/../lib" $< -o $@

# The rule runs every time, but touches the file only when the flags change.
nvcc.flags: FORCE
	$(PYTHON) -m archsel flags --nvcc "$(COMPILER)" --default "7.0 7.5 8.0 9.0 10.0 12.0+PTX" --minimum 5.3 --output $@

.PHONY: FORCE
