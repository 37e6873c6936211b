add_folder_library(stapes_base m)
