pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
add_folder_library(stapes_frontend stapes_base PkgConfig::yaml PkgConfig::hdf5 PkgConfig::jansson)
