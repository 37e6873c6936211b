// The values of config.json's model_type. A new family is a row here, and a file with its keys.
#include "frontend/huggingface/folder.h"

const FolderFamily folder_families[] = {
    {0},
};
