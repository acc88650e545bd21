# Writes OUTPUT, which defines page_template() as FOLDER/index.html with its style sheet and scripts inside it.
file(READ ${FOLDER}/index.html page)
file(GLOB parts RELATIVE ${FOLDER} ${FOLDER}/*.css ${FOLDER}/*.js)
foreach(part ${parts})
  file(READ ${FOLDER}/${part} content)
  string(REPLACE "<link rel=\"stylesheet\" href=\"${part}\">" "<style>\n${content}</style>" page "${page}")
  string(REPLACE "<script src=\"${part}\"></script>" "<script>\n${content}</script>" page "${page}")
endforeach()
file(WRITE ${OUTPUT} "#include \"explain/reports/page.h\"
std::string_view eaves::explain::page_template() { return R\"page(${page})page\"; }\n")
