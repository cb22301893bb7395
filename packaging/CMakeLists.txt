# What `cmake --install` installs, and the Debian package. The two libraries stay internal.

install(TARGETS traced DESTINATION bin)
# A script, because `cmake --install --prefix` can still change the paths in the unit.
install(CODE "set(source_dir [[${PROJECT_SOURCE_DIR}]])")
install(SCRIPT install-service.cmake)

install(FILES ../systemd/traced.socket DESTINATION lib/systemd/system)
install(FILES ../systemd/traced.sysusers DESTINATION lib/sysusers.d RENAME traced.conf)
install(FILES ../systemd/traced.tmpfiles DESTINATION lib/tmpfiles.d RENAME traced.conf)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME traced)
install(FILES completion.zsh DESTINATION share/zsh/vendor-completions RENAME _traced)
install(FILES ../LICENSE DESTINATION share/doc/traced RENAME copyright)
install(FILES ../README.md ../CHANGELOG.md DESTINATION share/doc/traced)
install(DIRECTORY ../docs ../config/examples DESTINATION share/doc/traced)
install(FILES ../clients/node/README.md DESTINATION share/doc/traced/clients/node)
# Where Debian keeps Node's packages. A service can load it from there, with no npm.
install(DIRECTORY ../clients/node/ DESTINATION share/nodejs/traced-client
        PATTERN node_modules EXCLUDE PATTERN *.tgz EXCLUDE)

# The page is made by running the executable.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(
    OUTPUT traced.1.gz
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-man-page $<TARGET_FILE:traced> > traced.1
    COMMAND gzip -9nf traced.1
    DEPENDS traced make-man-page traced.1.in)
  add_custom_target(man-page ALL DEPENDS traced.1.gz)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/traced.1.gz DESTINATION share/man/man1)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The traced authors <root@localhost>" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "keeps services' traces, and says why a request was slow")
set(CPACK_PACKAGE_DESCRIPTION
    "It takes OpenTelemetry spans, Chrome-format events and V8 logs, and includes
a client that records a Node service with no changes to its code. It writes
rotating trace files for Perfetto and speedscope, in bounded memory.
It is unrelated to Perfetto's daemon of the same name.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg cannot see the libraries that are loaded on first use; Debian names a library after its soname.
string(REPLACE ".so." "" loaded_later "${libcurl_soname}, ${libmicrohttpd_soname}, ${libnats_soname}, ${libsystemd_soname}")
# Debian puts a dash after a name that ends in a digit.
string(REPLACE ".so." "-" nghttp2_package "${libnghttp2_soname}")
string(APPEND loaded_later ", ${nghttp2_package}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${loaded_later}, systemd | systemd-sysusers, systemd | systemd-tmpfiles")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "nats-server, xdg-utils")
# It has a traced.service and a traced executable too.
set(CPACK_DEBIAN_PACKAGE_CONFLICTS perfetto)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
