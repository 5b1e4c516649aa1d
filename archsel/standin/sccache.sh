# sccache takes a call of nvcc apart by its own arguments, which are no longer the targets, so nvcc is called directly.
case $1 in nvcc|*/nvcc) exec "$@";; esac
exec @REAL@ "$@"
