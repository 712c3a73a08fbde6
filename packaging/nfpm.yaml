# Read by packaging/build, from the top of the checkout.
name: hlb
version: ${DEB_VERSION}
version_schema: none
arch: ${DEB_ARCH}
platform: linux
section: httpd
priority: optional
maintainer: The hlb project
homepage: https://github.com/hlb/hlb
description: |
  reverse proxy that loses no request to a deploy or a sick instance
  hlb balances HTTP, WebSocket and gRPC traffic over an application's instances,
  with health checks, safe retries, rolling restarts and automatic HTTPS.
depends: [ca-certificates]
recommends: [logrotate]
deb:
  predepends: [passwd]
scripts:
  preinstall: packaging/deb/preinst
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
  postremove: packaging/deb/postrm
umask: 0o022
contents:
  - { src: dist/stage/hlb, dst: /usr/bin/hlb, file_info: { mode: 0o755 } }
  - { src: packaging/hlb.service, dst: /lib/systemd/system/hlb.service }

  - { dst: /etc/hlb, type: dir, file_info: { mode: 0o750, group: hlb } }
  - { src: packaging/hlb.hcl, dst: /etc/hlb/hlb.hcl, type: config|noreplace, file_info: { mode: 0o640, group: hlb } }
  - { src: packaging/logrotate.conf, dst: /etc/logrotate.d/hlb, type: config|noreplace }

  - { src: dist/stage/hlb.1.gz, dst: /usr/share/man/man1/hlb.1.gz }
  - { src: dist/stage/hlb.bash, dst: /usr/share/bash-completion/completions/hlb }
  - { src: dist/stage/hlb.zsh, dst: /usr/share/zsh/vendor-completions/_hlb }
  - { src: dist/stage/hlb.fish, dst: /usr/share/fish/vendor_completions.d/hlb.fish }
  - { src: config.example.hcl, dst: /usr/share/doc/hlb/config.example.hcl }
  - { src: packaging/prometheus-rules.yml, dst: /usr/share/doc/hlb/prometheus-rules.yml }
  - { src: docs/, dst: /usr/share/doc/hlb/ }
