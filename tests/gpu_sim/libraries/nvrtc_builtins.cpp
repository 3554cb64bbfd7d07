// libnvrtc-builtins, which only has to be loaded.
