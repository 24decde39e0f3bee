datadir = get_option('datadir')
install_data('completion.bash', rename: 'perfweir', install_dir: datadir / 'bash-completion/completions')
install_data('completion.zsh', rename: '_perfweir', install_dir: datadir / 'zsh/site-functions')

if meson.can_run_host_binaries()
  custom_target('manual', output: 'man1', command: [files('manual.sh'), programs['perfweir'], '@OUTPUT@'],
                depends: [programs['perfweir-agent'], programs['perfweir-aggregator'], programs['perfweir-viewer']],
                install: true, install_dir: get_option('mandir'))
endif
