# Copy this file into your own themes folder to make a theme. The file's name is the theme's.
dark: true
background: "#14171f"
surface: "#1c202b"     # the header, the footer, dialogs and fields
border: "#343b4d"
selection: "#263350"
text: "#d5dae6"
muted: "#99a2b8"       # labels and secondary text
faint: "#626b82"       # line numbers, empty bars
accent: "#7fb0f5"      # keys, focus, the current tab
info: "#6fcfd1"
good: "#8fcf8b"
warn: "#e8bd6d"
bad: "#f2808a"
