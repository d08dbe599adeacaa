# Copy this file into your own themes folder to make a theme. The file's name is the theme's.
dark: false
background: "#fbfaf7"
surface: "#efede7"     # the header, the footer, dialogs and fields
border: "#cfccc2"
selection: "#dce7f8"
text: "#272c38"
muted: "#5c6373"       # labels and secondary text
faint: "#8b909c"       # line numbers, empty bars
accent: "#235fbd"      # keys, focus, the current tab
info: "#0b7278"
good: "#2b7236"
warn: "#8f5c00"
bad: "#bf2b3d"
