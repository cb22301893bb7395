# Runs at installation: the configuration, and a unit that names where things really went.

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
string(REGEX REPLACE "/$" "" prefix "${prefix}")
if(prefix MATCHES "^/usr(/local)?$")
  set(config_dir /etc/traced)
else()
  set(config_dir "${prefix}/etc/traced")
endif()

if(EXISTS "$ENV{DESTDIR}${config_dir}/traced.json")
  message(STATUS "Keeping: $ENV{DESTDIR}${config_dir}/traced.json")
else()
  file(INSTALL "${source_dir}/config/traced.json" DESTINATION "${config_dir}"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
endif()

file(READ "${source_dir}/systemd/traced.service" unit)
string(REPLACE "=/usr/bin/traced" "=${prefix}/bin/traced" unit "${unit}")
string(REPLACE " /etc/traced/" " ${config_dir}/" unit "${unit}")

# Rewritten in place: a copy in the build tree would belong to whoever installs, often root.
set(unit_dir "${prefix}/lib/systemd/system")
file(INSTALL "${source_dir}/systemd/traced.service" DESTINATION "${unit_dir}"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
file(WRITE "$ENV{DESTDIR}${unit_dir}/traced.service" "${unit}")
