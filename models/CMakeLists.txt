add_folder_library(stapes_models stapes_ir stapes_base m)
