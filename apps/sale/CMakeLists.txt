file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# Each of these files becomes a C string: store/redis.lua is embedded_redis_lua.
foreach(path store/redis.lua serve/page.html)
    get_filename_component(name ${path} NAME)
    string(MAKE_C_IDENTIFIER embedded_${name} name)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes ${bytes})
    file(CONFIGURE OUTPUT ${name}.c CONTENT "const char ${name}[] = {${bytes} 0};\n")
    list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()

add_executable(paddock-sale ${sources})
target_include_directories(paddock-sale PRIVATE .)
target_link_libraries(paddock-sale PRIVATE paddock::paddock Threads::Threads PkgConfig::libmicrohttpd
                      PkgConfig::jansson PkgConfig::sqlite3 PkgConfig::libmariadb PkgConfig::hiredis
                      PkgConfig::libcurl PkgConfig::libuv PkgConfig::uuid PkgConfig::openssl)
