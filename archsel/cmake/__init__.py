"""The CMake module, Archsel.cmake, and the Python side that it calls."""
