# Writes the C source of embedded_files.h.
#
#   cmake -Doutput=FILE -Dnames=LIST -Dpaths=LIST -P embed.cmake

cmake_minimum_required(VERSION 3.18)

set(source "#include \"daemon/record/embedded_files.h\"\n\nconst struct embedded_file embedded_files[] = {\n")
foreach(name path IN ZIP_LISTS names paths)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND source "\t{ \"${name}\", \"${escaped}\" },\n")
endforeach()
file(WRITE ${output} "${source}\t{ 0 },\n};\n")
