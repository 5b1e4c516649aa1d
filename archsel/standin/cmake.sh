archsel_enter cmake @REAL@ "$@"
