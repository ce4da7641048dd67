#pragma once

// What the bindings use of CPython outside its limited API. The build for the stable ABI includes
// this ahead of each file. Every CPython from 3.11 has all of it.

#include <Python.h>
#include <dlfcn.h>

extern "C" {

/// The first members of a type, which have never moved.
struct _typeobject {
  PyVarObject ob_base;
  const char* tp_name;
};

PyAPI_FUNC(PyThreadState*) PyInterpreterState_ThreadHead(PyInterpreterState* interpreter);
PyAPI_FUNC(PyThreadState*) PyThreadState_Next(PyThreadState* state);
PyAPI_FUNC(const char*) PyUnicode_AsUTF8(PyObject* text);
}

/// CPython exports this function under this name from 3.13, and under the name below before that.
inline PyThreadState* PyThreadState_GetUnchecked() noexcept {
  static auto* const get = [] {
    void* found = dlsym(RTLD_DEFAULT, "PyThreadState_GetUnchecked");
    if (found == nullptr) found = dlsym(RTLD_DEFAULT, "_PyThreadState_UncheckedGet");
    return reinterpret_cast<PyThreadState* (*)()>(found);
  }();
  return get();
}

inline PyThreadState* _PyThreadState_UncheckedGet() noexcept {
  return PyThreadState_GetUnchecked();
}
