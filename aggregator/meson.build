subdir('model')
