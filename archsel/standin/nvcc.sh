archsel_enter nvcc "$@"
