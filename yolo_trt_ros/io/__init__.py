"""Where frames come from and pictures go: image messages, bags, picture files and video."""
