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
            ${folder}/abi.py tracer/specs/entry_points.py tracer/specs/vendors.py
            replay/gpus/table.py)
endfunction()
generate(abi.h core/abi.h.j2 tracer.specs)
generate(vendors.c core/vendors.c.j2 tracer.specs)
generate(wrappers.c intercept/wrappers.c.j2 tracer.specs)
generate(replay_abi.h core/abi.h.j2 replay.executor)
generate(probe_abi.h core/abi.h.j2 replay.probing)

# What the interposer, the executor and the probe all need.
file(GLOB sources CONFIGURE_DEPENDS tracer/native/core/*.c)
add_library(core STATIC ${sources} ${GENERATED}/abi.h ${GENERATED}/vendors.c)
target_include_directories(core PUBLIC tracer/native ${GENERATED})
target_include_directories(core SYSTEM PUBLIC third_party/xxhash)
target_compile_definitions(core PUBLIC _GNU_SOURCE)
target_link_libraries(core PUBLIC m)

# A library of all the C files in some folders of PACKAGE/native, installed in that package.
function(native_library name package)
  list(TRANSFORM ARGN PREPEND ${package}/native/)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} MODULE ${sources})
  install(TARGETS ${name} DESTINATION ${package})
endfunction()

native_library(gemmtrace tracer fingerprints intercept labels process record stacks torch)
target_sources(gemmtrace PRIVATE ${GENERATED}/wrappers.c)
target_link_libraries(gemmtrace PRIVATE core)
# Its tail call must be one in every kind of build.
set_source_files_properties(tracer/native/process/dlsym.c PROPERTIES
                            COMPILE_OPTIONS "-O2;-foptimize-sibling-calls")

native_library(gemmtrace_executor replay common cpu emulation executor gpu level3 sketch)
target_sources(gemmtrace_executor PRIVATE ${GENERATED}/replay_abi.h)
target_include_directories(gemmtrace_executor PRIVATE replay replay/native)
# The same roundings on every processor, and loops with comparisons that still vectorise.
target_compile_options(gemmtrace_executor PRIVATE -ffp-contract=off -fno-trapping-math)
target_link_libraries(gemmtrace_executor PRIVATE core)

native_library(gemmtrace_probe replay probe)
target_sources(gemmtrace_probe PRIVATE ${GENERATED}/probe_abi.h)
target_link_libraries(gemmtrace_probe PRIVATE core)

native_library(gemmtrace_undo replay undo)

add_executable(gemmtrace_overlay replay/native/overlay/main.c)
install(TARGETS gemmtrace_overlay DESTINATION replay)
