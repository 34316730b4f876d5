cmake_minimum_required(VERSION 3.18)
project(gemmtrace LANGUAGES C)

option(GEMMTRACE_WERROR "Treat warnings as errors" OFF)
find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra $<$<BOOL:${GEMMTRACE_WERROR}>:-Werror>)
add_link_options(LINKER:--no-undefined)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

set(GENERATED ${CMAKE_CURRENT_BINARY_DIR})
function(generate output template package)
  string(REPLACE . / folder ${package})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${Python_EXECUTABLE} -B -m tracer.native.generate
            tracer/native/${template} ${GENERATED}/${output} ${package}.abi
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS tracer/native/${template} tracer/native/generate.py
            ${folder}/abi.py tracer/entry_points.py tracer/vendors.py)
endfunction()
generate(abi.h abi.h.j2 tracer)
generate(vendors.c vendors.c.j2 tracer)
generate(wrappers.c wrappers.c.j2 tracer)
generate(replay_abi.h abi.h.j2 replay)

# What the interposer and the executor both need.
file(GLOB sources CONFIGURE_DEPENDS tracer/native/core/*.c)
add_library(core STATIC ${sources} ${GENERATED}/abi.h ${GENERATED}/vendors.c)
target_include_directories(core PUBLIC tracer/native/core ${GENERATED})
target_compile_definitions(core PUBLIC _GNU_SOURCE)
target_link_libraries(core PUBLIC m)

file(GLOB sources CONFIGURE_DEPENDS tracer/native/*.c)
add_library(gemmtrace MODULE ${sources} ${GENERATED}/wrappers.c)
target_include_directories(gemmtrace PRIVATE tracer/native)
target_include_directories(gemmtrace SYSTEM PRIVATE third_party/xxhash)
target_link_libraries(gemmtrace PRIVATE core)
install(TARGETS gemmtrace DESTINATION tracer)

file(GLOB sources CONFIGURE_DEPENDS replay/native/*.c)
add_library(gemmtrace_executor MODULE ${sources} ${GENERATED}/replay_abi.h)
target_include_directories(gemmtrace_executor PRIVATE replay/kernels)
# The same roundings on every processor, and loops with comparisons that still vectorise.
target_compile_options(gemmtrace_executor PRIVATE -ffp-contract=off -fno-trapping-math)
target_link_libraries(gemmtrace_executor PRIVATE core)

file(GLOB sources CONFIGURE_DEPENDS replay/native/undo/*.c)
add_library(gemmtrace_undo MODULE ${sources})
install(TARGETS gemmtrace_executor gemmtrace_undo DESTINATION replay)

generate(probe_abi.h abi.h.j2 replay.probing)
file(GLOB sources CONFIGURE_DEPENDS replay/native/probe/*.c)
add_library(gemmtrace_probe MODULE ${sources} ${GENERATED}/probe_abi.h)
target_include_directories(gemmtrace_probe SYSTEM PRIVATE third_party/xxhash)
target_link_libraries(gemmtrace_probe PRIVATE core)
install(TARGETS gemmtrace_probe DESTINATION replay)
