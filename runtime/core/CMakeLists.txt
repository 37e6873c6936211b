add_folder_library(stapes_core Threads::Threads ${CMAKE_DL_LIBS})
