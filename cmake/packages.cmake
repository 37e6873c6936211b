# `cpack`, in the build folder, makes a tarball and, on Debian, a .deb.
set(CPACK_GENERATOR TGZ)
find_program(STAPES_SHLIBDEPS dpkg-shlibdeps)
if(STAPES_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME stapes-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT stapes)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler for speech recognition")
set(CPACK_PACKAGE_DESCRIPTION
    "It turns a model's config into one native program that trains, scores and
transcribes, on a CPU or an NVIDIA GPU, with no Python or CUDA toolkit.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
# dpkg-shlibdeps finds what stapes is linked with. It cannot know what stapes runs, or what its programs open.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | clang, libc6-dev, binutils, libsndfile1, libmpg123-0, libsoxr0")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin, libnccl2")
include(CPack)
