pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)
add_folder_library(stapes_frontend stapes_base PkgConfig::yaml PkgConfig::hdf5)
