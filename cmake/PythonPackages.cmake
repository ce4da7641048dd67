# ferry_python_package(VARIABLE MODULE [REQUIRED]): sets the variable to the folder of a package that
# Python could import, for the headers that it carries. The package is not imported. A namespace
# package may have a list of folders.
function(ferry_python_package variable module)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(*u.find_spec('${module}').submodule_search_locations, sep=';')"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT folder AND "REQUIRED" IN_LIST ARGN)
    message(FATAL_ERROR "${Python_EXECUTABLE} lacks ${module}: install python/requirements.txt")
  endif()
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()
