paddock_library(client paddock_wire paddock_net paddock_login Threads::Threads)
target_include_directories(paddock_client PUBLIC ${PROJECT_SOURCE_DIR}/include)

# libpaddock is the client, the recipes and what they need of the layers below, joined into one object in which
# only the pdk_ names stay global. So not even the static library's names can clash with a program's.
set(public_parts $<TARGET_FILE:paddock_client> $<TARGET_FILE:paddock_recipes>)
set(dependencies PkgConfig::libuv PkgConfig::openssl PkgConfig::jansson PkgConfig::libsasl2
                 PkgConfig::krb5-gssapi PkgConfig::krb5 Threads::Threads)
set(lower_parts $<TARGET_FILE:paddock_login>
                $<TARGET_FILE:paddock_net> $<TARGET_FILE:paddock_wire> $<TARGET_FILE:paddock_base>)
add_custom_command(
    OUTPUT paddock.o
    COMMAND ${CMAKE_LINKER} -r -o joined.o --whole-archive ${public_parts} --no-whole-archive ${lower_parts}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --remove-section=.gnu.lto_* --remove-section=.gnu.debuglto_*
            joined.o paddock.o
    BYPRODUCTS joined.o
    DEPENDS ${public_parts} ${lower_parts}
    VERBATIM)
add_custom_target(paddock_object DEPENDS paddock.o)

add_library(libpaddock SHARED paddock.o)
add_library(libpaddock_static STATIC paddock.o)
foreach(library libpaddock libpaddock_static)
    add_dependencies(${library} paddock_object)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME paddock LINKER_LANGUAGE C
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

target_link_libraries(libpaddock PRIVATE ${dependencies})
target_link_options(libpaddock PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/paddock.map)
# The thread of a name look-up or a login can outlive its client, so dlclose must leave the code in place.
target_link_options(libpaddock PRIVATE LINKER:-z,nodelete)
set_target_properties(libpaddock PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME paddock
                                            LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/paddock.map)

target_link_libraries(libpaddock_static INTERFACE "$<BUILD_INTERFACE:${dependencies}>"
                                                  "$<INSTALL_INTERFACE:uv;ssl;crypto;jansson;sasl2;gssapi_krb5;krb5;pthread>")
set_target_properties(libpaddock_static PROPERTIES EXPORT_NAME static)

# Programs in this tree take the static one, so that they run from wherever they are put.
add_library(paddock::paddock ALIAS libpaddock_static)

install(TARGETS libpaddock libpaddock_static EXPORT paddock
        LIBRARY COMPONENT library NAMELINK_COMPONENT development ARCHIVE COMPONENT development)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/paddock TYPE INCLUDE COMPONENT development)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/paddock)
install(EXPORT paddock NAMESPACE paddock:: FILE paddock-config.cmake DESTINATION ${package_dir} COMPONENT development)
write_basic_package_version_file(paddock-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/paddock-config-version.cmake DESTINATION ${package_dir}
        COMPONENT development)

# Relative to the file itself, since `cmake --install --prefix` picks the prefix late.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(paddock.pc.in paddock.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/paddock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)
