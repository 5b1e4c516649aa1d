archsel_enter uv @REAL@ "$@"
