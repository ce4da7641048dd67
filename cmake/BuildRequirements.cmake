# For `pip install`, which may have nothing but a compiler: shows CMake the headers, and any nvcc,
# that the build requirements carry.
block(PROPAGATE CMAKE_PREFIX_PATH CMAKE_INCLUDE_PATH CMAKE_PROGRAM_PATH)
  ferry_python_package(json nlohmann_json)
  if(json)
    add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
    target_include_directories(nlohmann_json::nlohmann_json INTERFACE ${json}/include)
  endif()

  ferry_python_package(fmt cmeel)
  if(fmt)
    list(APPEND CMAKE_PREFIX_PATH ${fmt}.prefix)
  endif()

  ferry_python_package(cuda nvidia.cu13)
  foreach(folder IN LISTS cuda)
    list(APPEND CMAKE_INCLUDE_PATH ${folder}/include)
    list(APPEND CMAKE_PROGRAM_PATH ${folder}/bin)
  endforeach()

  ferry_python_package(wgpu wgpu)
  if(wgpu)
    list(APPEND CMAKE_INCLUDE_PATH ${wgpu}/resources)
  endif()
endblock()

# pip deletes the build's copy, and no installed program should ever look in a temporary folder.
set(FERRY_WGPU_LIBRARY OFF)
