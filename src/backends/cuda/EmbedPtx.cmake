# Writes OUTPUT, a source file that holds the text of each kernel's PTX in FOLDER. Run with cmake -P.
#
# nvcc labels its PTX with the newest version that it knows, which older drivers refuse even if they
# know every instruction. So the label is lowered to CUDA 12.0's, if PTXAS accepts the result.
foreach(kernel move fill cast decode)
  set(file ${FOLDER}/${kernel}.ptx)
  file(READ ${file} ptx_${kernel})
  string(REGEX REPLACE "\n\\.version [0-9.]+" "\n.version 8.0" relabelled "${ptx_${kernel}}")
  file(WRITE ${file}.relabelled "${relabelled}")
  execute_process(COMMAND ${PTXAS} -O0 -arch=sm_75 ${file}.relabelled -o ${file}.cubin
    RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
  if(refused)
    message(WARNING "The CUDA kernel ${kernel} will need a driver as new as this toolkit")
  else()
    set(ptx_${kernel} "${relabelled}")
  endif()
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/embedded_ptx.cpp.in ${OUTPUT} @ONLY)
file(TOUCH ${OUTPUT})
