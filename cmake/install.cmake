# The build folder has bin/, lib/stapes/ and share/ as an installation has them. Nothing in them names the prefix, so
# an installation can be moved.
set(share ${PROJECT_BINARY_DIR}/share)

install(TARGETS stapes RUNTIME DESTINATION bin)
# LLVM's libraries are not all in a folder that the loader searches.
set_target_properties(stapes PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set(modes FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/stapes DESTINATION lib ${modes})
install(DIRECTORY ${share}/ DESTINATION share ${modes} PATTERN zsh EXCLUDE)
# Debian's zsh looks in another folder under /usr than under /usr/local.
install(CODE "
  set(folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES \"(^|/)usr/?$\" AND EXISTS /etc/debian_version)
    set(folder vendor-completions)
  endif()
  file(INSTALL [[${share}/zsh/site-functions/_stapes]] DESTINATION \"\${CMAKE_INSTALL_PREFIX}/share/zsh/\${folder}\")")

# As they lie in the repository, so that their links hold.
install(FILES README.md DESTINATION share/doc/stapes)
install(DIRECTORY frontend/keys DESTINATION share/doc/stapes/frontend ${modes})
install(DIRECTORY docs examples DESTINATION share/doc/stapes ${modes} PATTERN __pycache__ EXCLUDE)
